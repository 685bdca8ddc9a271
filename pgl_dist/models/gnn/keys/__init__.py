"""The keys of the GNN trainers."""
