"""One reader for each form of graph. Each returns a `RawGraph`."""
