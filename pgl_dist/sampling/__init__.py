"""Walks, negatives and shards of start nodes. Samplers return row indices only."""
