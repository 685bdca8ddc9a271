"""A run of an earlier format as its own release stored it, and the hash that names its data."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.relations import relation_graph
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.versions import read_run_marker

_MOST_VALUES_HASHED_DENSELY = 1 << 31


@dataclass(frozen=True)
class Earlier:
    """A run as its own release stored it."""

    path: Path
    format: int
    keys: dict[str, Any]  # its config.yaml
    fingerprint: str  # of its data, as `earlier_fingerprint` makes it

    @classmethod
    def open(cls, folder: Path) -> "Earlier":
        """The run may have been resumed since. Its run.json then keeps what it began with."""
        marker = read_run_marker(folder)
        return cls(folder, **marker["began"]) if "began" in marker else cls.as_stored(folder)

    @classmethod
    def as_stored(cls, folder: Path) -> "Earlier":
        """As the last release that wrote to it left it."""
        marker = read_run_marker(folder)
        keys = marker.get("keys") or read_mapping(folder / "config.yaml")
        return cls(folder, marker["format"], keys, marker.get("graph", ""))

    @property
    def stands_alone(self) -> bool:
        """From format 3 on, a run holds its data and splits, and only some of its keys differ."""
        return self.format >= 3

    @property
    def is_gnn(self) -> bool:
        """The other trainers, of skip-gram and of the recommender, hashed the edges alone."""
        return self.keys["trainer"] in ("sampled", "unsupervised", "full_graph")

    @property
    def schema(self) -> dict[str, Any] | None:
        path = self.path / "schema.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    @property
    def finished(self) -> bool:
        return (self.path / "result.json").exists()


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
