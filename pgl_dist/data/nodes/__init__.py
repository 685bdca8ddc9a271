"""Features, labels and splits: reading them, and joining them to a graph by id."""
