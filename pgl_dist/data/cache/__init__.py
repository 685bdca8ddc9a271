"""The data cache: its folder, and the loaded graphs in it."""
