"""Recognises the data of a run from before feature schemas, whose fingerprint was made otherwise.

Such a run hashed no categories. It made sparse features dense before it normalised them, which
rounds otherwise, and before it hashed them.
"""

from collections.abc import Iterator

import numpy as np

from pgl_dist.config.gnn import GnnKeys
from pgl_dist.data.nodes.feature_rows import row_normalized
from pgl_dist.graph.features import Matrix, dense
from pgl_dist.graph.graph import Graph, fingerprint
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.partition.part import roles_of
from pgl_dist.partition.split import load_with_split, with_labelled_split
from pgl_dist.phases import phase
from pgl_dist.storage.chunks import row_runs


def earlier_fingerprint(config: GnnKeys, given: Graph | None) -> str | None:
    """None for a partition folder, which is hashed as it always was, and without features."""
    if given is None and config.dataset and is_partition_folder(config.dataset):
        return None
    graph = load_with_split(config.changed(normalize_features=False), given)
    if graph.feature_matrix is None:
        return None
    labels, split = graph.labels.values if graph.labels else None, []
    if config.trainer == "full_graph" or getattr(config, "layout", None) == "distributed":
        split = [roles_of(graph)]
    elif graph.labels and (labelled := with_labelled_split(graph).split):
        split = [np.asarray(rows, np.int32) for rows in vars(labelled).values()]
    with phase("Comparing the data with the stored run's"):
        rows = _dense_rows(graph.feature_matrix, config.normalize_features)
        return fingerprint(graph, rows, labels, *split)


def _dense_rows(matrix: Matrix, normalize: bool) -> Iterator[np.ndarray]:
    """A few at a time, since all of them may not fit."""
    for run in row_runs(matrix.shape[0], 4 * max(matrix.shape[1], 1)):
        rows = dense(matrix[run])
        yield row_normalized(rows) if normalize else rows
