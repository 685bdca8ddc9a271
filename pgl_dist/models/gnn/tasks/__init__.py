"""What a GNN is trained for: its targets, its loss and its scores."""
