"""Readers, named datasets and generators: everything that makes a Graph."""
