"""The hash by which runs of formats 1 and 2 name their data."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.relations import relation_graph
from pgl_dist.storage.chunks import row_runs

_MOST_VALUES_HASHED_DENSELY = 1 << 31


def earlier_fingerprint(graph: Graph, *arrays: Matrix | None) -> str:
    """Of a graph's ids and edges, and of `arrays`. Which those were depends on the trainer."""
    digest = hashlib.sha256(b"directed" if graph.directed else b"undirected")
    for piece in graph.ids.lines():
        digest.update(piece)
    for array in (graph.offsets, graph.neighbors, graph.weights, *arrays):
        if array is None:
            continue
        for values in _pieces(array):
            if values.size:
                digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()[:32]


def _pieces(matrix: Matrix) -> Iterator[np.ndarray]:
    if not is_sparse(matrix):
        yield matrix
    elif matrix.shape[0] * matrix.shape[1] <= _MOST_VALUES_HASHED_DENSELY:
        for run in row_runs(matrix.shape[0], 4 * matrix.shape[1]):
            yield matrix[run].toarray()
    else:
        yield from (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64))


def named_adjacencies(graph: Graph, keys: Mapping[str, Any]) -> list[np.ndarray | None]:
    """For a fingerprint, the arrays of each relation in a run's `metapaths` or `target_relation`.

    No order of the lines changes them. A job that names only types does not depend on relations,
    and gets none.
    """
    paths = [*(keys.get("metapaths") or ()), keys.get("target_relation") or ""]
    paths = ["-".join(word.strip() for word in f"-{path}-".split("-")) for path in paths]
    types = graph.types.names if graph.types else ()
    parts = (
        relation_graph(graph, [name])
        for name in (graph.records.relation_names if graph.records else ())
        if name.split("-")[0] not in types and any(f"-{name}-" in path for path in paths)
    )
    return [array for part in parts for array in (part.offsets, part.neighbors, part.weights)]
