"""Chooses the rows that a feature cache holds."""

from collections.abc import Callable, Iterable

import numpy as np

from pgl_dist.models.gnn.layouts.layout import Layout
from pgl_dist.models.gnn.sampled.batches import Batch

_PRESAMPLED_EPOCHS = 2
_MOST_PRESAMPLED_STEPS = 200


def read_counts(batches: Iterable[Batch], num_nodes: int) -> np.ndarray:
    """For each row, the number of batches that read it."""
    counts = np.zeros(num_nodes, np.int32)
    for batch in batches:
        counts[batch.rows] += 1
    return counts


def hottest_first(
    policy: str | None, layout: Layout, make: Callable[[int], Batch], steps_per_epoch: int
) -> np.ndarray:
    """The cacheable rows, by out-degree or by a short sampling pass whose ties go by degree."""
    rows = layout.cacheable_rows()
    keys = [-layout.out_degree[rows]]
    if policy == "presample":
        # Negative step numbers give batches like those of training, but not the same ones.
        steps = range(-min(_PRESAMPLED_EPOCHS * steps_per_epoch, _MOST_PRESAMPLED_STEPS), 0)
        keys.append(-read_counts(map(make, steps), layout.num_nodes)[rows])
    return rows[np.lexsort(keys)]
