from pgl_dist.data.nodes.classes import named_labels

__all__ = ["named_labels"]
