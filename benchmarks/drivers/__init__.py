"""The programs that run in a peer's own environment. They cannot import pgl_dist."""
