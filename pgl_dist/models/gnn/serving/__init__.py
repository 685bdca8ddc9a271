"""A finished GNN at work: `predict`, the reading of new data, and the export that serves it."""
