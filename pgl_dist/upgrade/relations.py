"""A GNN that began before the key `edge_sets` has one set of weights for all relations."""

from collections.abc import Mapping
from typing import Any

from pgl_dist.config.run import RunKeys


def with_shared_weights(config: RunKeys, stored: Mapping[str, Any]) -> RunKeys:
    """For a job that resumes a run whose keys are `stored`."""
    if "edge_sets" in type(config).model_fields and "edge_sets" not in stored:
        return config.changed(edge_sets=[])
    return config
