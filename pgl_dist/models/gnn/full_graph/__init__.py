"""Full-graph training over parts, with boundary sampling (BNS-GCN) and pipelining (PipeGCN)."""
