"""The large benchmarks: Reddit, ogbn-products, ogbn-arxiv and Yelp."""
