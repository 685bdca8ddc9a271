"""Sparse products, whitening and truncated SVD, whose results do not depend on the threads."""
