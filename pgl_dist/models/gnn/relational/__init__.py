"""A GNN on related tables, in which each target sees only rows from before its time."""
