"""Datasets that are known by name, downloaded or generated."""
