"""All that mimics PGL: its config and its classes."""
