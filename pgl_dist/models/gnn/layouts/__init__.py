"""Where a sampled GNN finds the graph: whole on each host, or one part a rank."""
