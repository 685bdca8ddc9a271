"""Related tables: from files and DataFrames to node sets, edge sets and labelled targets."""
