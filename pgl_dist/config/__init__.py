"""Typed schemas for every key, the YAML reader and the recipes."""
