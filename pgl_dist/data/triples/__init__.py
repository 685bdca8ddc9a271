"""Readers of triples: tables, folders of train, valid and test files, OpenKE and N-Triples."""
