"""From a classifier's outputs to its answers."""

from pgl_dist.models.gnn.tasks.class_metrics import probabilities

__all__ = ["probabilities"]
