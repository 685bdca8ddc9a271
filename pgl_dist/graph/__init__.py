"""The graph: CSR arrays, original ids and node data."""
