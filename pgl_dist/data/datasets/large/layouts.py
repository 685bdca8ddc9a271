"""The folders of DGL's Reddit, of OGB's node datasets and of GraphSAINT.

Node i is row i in all three, so the arrays go into the graph without a table of ids.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.data.damage import reading
from pgl_dist.data.datasets.large.arrays import as_features, below, read_array, read_table
from pgl_dist.data.matrices import label_rows
from pgl_dist.data.notes import note
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.graph.ids import MAX_NODES, NodeIds
from pgl_dist.graph.node_data import Labels, Split

_MAX_ARCS = 2**53


@dataclass(frozen=True)
class Layout:
    title: str
    files: tuple[str, ...]  # patterns; the first tells the layout from others
    reader: Callable[[Sequence[Path], bool], Graph]  # takes those files, and `directed`

    def matches(self, folder: Path) -> bool:
        return any(folder.glob(self.files[0]))

    def missing(self, folder: Path) -> list[str]:
        return [pattern for pattern in self.files if not any(folder.glob(pattern))]

    def read(self, folder: Path, directed: bool) -> Graph:
        if missing := self.missing(folder):
            raise UserError(
                f"{folder} has the layout of {self.title}, but lacks {', '.join(missing)}. "
                "Unpack the whole dataset into it."
            )
        found = [sorted(folder.glob(pattern)) for pattern in self.files]
        if twice := next((paths for paths in found if len(paths) > 1), None):
            raise UserError(
                f"{twice[0]} and {twice[1]} are alternatives. Move one out of {folder}."
            )
        note(f"{folder}: read as {self.title}, {'directed' if directed else 'undirected'}.")
        return self.reader([paths[0] for paths in found], directed)


def _read_reddit(files: Sequence[Path], directed: bool) -> Graph:
    adjacency, data = files
    graph = _matrix_graph(adjacency, directed)
    count = graph.num_nodes
    parts = _per_node(read_array(data, "node_types", below(4, "node type")), count, data, 1)
    return replace(
        graph,
        labels=_labels(read_array(data, "label"), count, data),
        split=_split([np.flatnonzero(parts == part) for part in (1, 2, 3)], data),
        feature_matrix=_per_node(read_array(data, "feature", as_features), count, data, 2),
    )


def _read_ogb(files: Sequence[Path], directed: bool) -> Graph:
    edges, node_count, edge_count, features, labels, *parts = files
    if directed and parts[0].parent.name == "sales_ranking":
        raise UserError(
            f"{edges} lists each edge of ogbn-products once, in no meaningful direction. "
            "Leave out directed=true."
        )
    count = _count(node_count, MAX_NODES)
    node_id = below(count, "node id")
    ends = read_table(edges, node_id, _count(edge_count, _MAX_ARCS), by_column=True)
    if len(ends) and ends.shape[1] != 2:
        raise UserError(f"{edges}: each line must be `source,target`. Fetch the file again.")
    graph = build_graph(NodeIds.counting(count), ends[:, 0], ends[:, -1], directed=directed)
    del ends
    return replace(
        graph,
        labels=_labels(read_table(labels, rows=count), count, labels),
        split=_split([read_table(part, node_id) for part in parts], parts[0].parent),
        feature_matrix=read_table(features, as_features, count),
    )


def _read_saint(files: Sequence[Path], directed: bool) -> Graph:
    adjacency, features, classes, roles = files
    count = _matrix_size(adjacency)
    labels = _class_map(classes, count)  # first, while nothing else is held: JSON is bulky
    with reading(roles, "lists of node ids under `tr`, `va` and `te`"):
        listed, node_id = _json(roles), below(count, "node id")
        parts = [node_id(np.array(listed[part], np.float64)) for part in ("tr", "va", "te")]
    return replace(
        _matrix_graph(adjacency, directed),
        labels=labels,
        split=_split(parts, roles),
        feature_matrix=_per_node(read_array(features, cast=as_features), count, features, 2),
    )


def _matrix_size(path: Path) -> int:
    shape = read_array(path, "shape", below(MAX_NODES + 1, "size")).ravel().tolist()
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise UserError(f"{path}: the matrix has the shape {shape}, but must be square with rows.")
    return int(shape[0])


def _matrix_graph(path: Path, directed: bool) -> Graph:
    """Every stored entry of a saved COO or CSR matrix is an arc. Its value is not read."""
    count = _matrix_size(path)
    node_id = below(count, "node id")
    with reading(path, "a SciPy matrix"), np.load(path) as archive:
        form = archive["format"].astype(str).item() if "format" in archive else "csr"
        if form == "coo":
            sources, targets = (read_array(path, name, node_id) for name in ("row", "col"))
        elif form == "csr":
            targets = read_array(path, "indices", node_id)
            offsets = read_array(path, "indptr", below(targets.size + 1, "offset", np.int64))
            if offsets.shape != (count + 1,) or offsets[0] or (np.diff(offsets) < 0).any():
                raise ValueError(f"`indptr` is not {count + 1:,} offsets that ascend from 0")
            sources = np.repeat(np.arange(count, dtype=np.int32), np.diff(offsets))
        else:
            raise ValueError(f"its format is {form}. Save it as COO or CSR")
        if sources.ndim != 1 or sources.shape != targets.shape:
            raise ValueError(f"it has {sources.size:,} sources for {targets.size:,} targets")
    return build_graph(NodeIds.counting(count), sources, targets, directed=directed)


def _count(path: Path, limit: int) -> int:
    counts = read_table(path, below(limit + 1, "count", np.int64))
    if counts.size != 1:
        raise UserError(
            f"{path}: it describes {counts.size:,} graphs. Give one of OGB's node datasets, "
            "which have one."
        )
    return int(counts.item())


def _json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8-sig"))


def _class_map(path: Path, count: int) -> Labels:
    with reading(path, "a map from node ids to classes", AttributeError, OverflowError):
        classes = _json(path)
        if len(classes) != count or any(str(node) not in classes for node in range(count)):
            raise ValueError(f"its {len(classes):,} keys are not the ids 0 to {count - 1:,}")
        first = classes["0"]
        if not isinstance(first, list):
            return _labels(np.array([classes[str(node)] for node in range(count)]), count, path)
        marks = np.empty((count, len(first)), bool)
        for node in range(count):
            row = classes.pop(str(node))
            if not isinstance(row, list) or len(row) != len(first) or not set(row) <= {0, 1}:
                raise ValueError(f"node {node} does not have a list of {len(first)} 0s and 1s")
            marks[node] = row
    return Labels.numbered(marks)


def _per_node(values: np.ndarray, count: int, path: Path, dimensions: int) -> np.ndarray:
    if values.ndim != dimensions or len(values) != count or not values.size:
        raise UserError(
            f"{path}: an array has the shape {values.shape}, but needs a row for each of the "
            f"graph's {count:,} nodes. Use files from one copy of the dataset."
        )
    return values


def _labels(values: np.ndarray, count: int, path: Path) -> Labels:
    part = label_rows(_per_node(values, count, path, max(1, values.ndim)), str(path))
    dtype = bool if part.values.ndim == 2 else np.int32
    return Labels(part.values.astype(dtype, copy=False), part.classes or ())


def _split(listed: Sequence[np.ndarray], path: Path) -> Split:
    parts = [np.unique(rows).astype(np.int32) for rows in listed]
    if not len(parts[0]):
        raise UserError(f"{path}: no node is in the training part. Fetch the dataset again.")
    if (times := np.bincount(np.concatenate(parts))).max() > 1:
        raise UserError(f"{path}: the node '{times.argmax()}' is in two parts. Keep it in one.")
    return Split(*parts)


REDDIT = Layout("DGL's Reddit", ("reddit*_graph.npz", "reddit_data.npz"), _read_reddit)
OGB = Layout(
    "an OGB node dataset",
    (
        *(f"raw/{name}.csv.gz" for name in ("edge", "num-node-list", "num-edge-list")),
        *(f"raw/{name}.csv.gz" for name in ("node-feat", "node-label")),
        *(f"split/*/{part}.csv.gz" for part in ("train", "valid", "test")),
    ),
    _read_ogb,
)
SAINT = Layout(
    "a GraphSAINT dataset",
    ("adj_full.npz", "feats.npy", "class_map.json", "role.json"),
    _read_saint,
)


def large_layout(folder: Path) -> Layout | None:
    return next((layout for layout in (REDDIT, OGB, SAINT) if layout.matches(folder)), None)
