"""The folders of DGL's Reddit, of OGB and of GraphSAINT.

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
        files = [file for pattern in self.files for file in _at_most_one(folder, pattern)]
        note(f"{folder}: read as {self.title}, {'directed' if directed else 'undirected'}.")
        return self.reader(files, directed)


def _at_most_one(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(folder.glob(pattern))
    if len(paths) > 1:
        raise UserError(f"{paths[0]} and {paths[1]} are alternatives. Move one out of {folder}.")
    return paths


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
    edges, node_count, edge_count = files
    raw = edges.parent
    if directed and (raw.parent / "split/sales_ranking").exists():
        raise UserError(
            f"{edges} lists each edge of ogbn-products once, in no meaningful direction. "
            "Leave out directed=true."
        )
    count = _count(read_table(node_count), node_count, MAX_NODES)
    listed = _count(read_table(edge_count), edge_count, _MAX_ARCS)
    ends = read_table(edges, below(count, "node id"), listed, by_column=True)
    if len(ends) and ends.shape[1] != 2:
        raise UserError(f"{edges}: each line must be `source,target`. Fetch the file again.")
    graph = build_graph(NodeIds.counting(count), ends[:, 0], ends[:, -1], directed=directed)
    del ends
    features, labels = raw / "node-feat.csv.gz", raw / "node-label.csv.gz"
    if labels.exists():
        labelled = _labels(read_table(labels, rows=count), count, labels)
        graph = replace(graph, labels=labelled, split=_ogb_split(raw.parent, count))
    if features.exists():
        graph = replace(graph, feature_matrix=read_table(features, as_features, count))
    return graph


def _read_binary_ogb(files: Sequence[Path], directed: bool) -> Graph:
    [data] = files
    count = _count(read_array(data, "num_nodes_list"), data, MAX_NODES)
    ends = read_array(data, "edge_index", below(count, "node id"))
    if ends.shape[:-1] != (2,):
        raise UserError(f"{data}: `edge_index` must have two rows. Fetch the file again.")
    graph = build_graph(NodeIds.counting(count), ends[0], ends[1], directed=directed)
    del ends
    labels = data.with_name("node-label.npz")
    if labels.exists():
        labelled = _labels(read_array(labels, "node_label"), count, labels)
        graph = replace(graph, labels=labelled, split=_ogb_split(data.parent.parent, count))
    with np.load(data) as archive:
        if "node_feat" not in archive:
            return graph
    features = read_array(data, "node_feat", as_features)
    return replace(graph, feature_matrix=_per_node(features, count, data, 2))


def _ogb_split(folder: Path, count: int) -> Split | None:
    """Only a dataset of node labels has one. That of a link dataset is in pickles."""
    for train in _at_most_one(folder, "split/*/train.csv.gz"):
        files = [train.with_name(f"{part}.csv.gz") for part in ("train", "valid", "test")]
        return _split([read_table(file, below(count, "node id")) for file in files], train.parent)
    return None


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


def _count(counts: np.ndarray, path: Path, limit: int) -> int:
    if counts.size != 1:
        raise UserError(f"{path}: it describes {counts.size:,} graphs. Give a dataset of one.")
    with reading(path, "a count"):
        return int(below(limit + 1, "count", np.int64)(counts).item())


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
    "an OGB dataset",
    ("raw/edge.csv.gz", "raw/num-node-list.csv.gz", "raw/num-edge-list.csv.gz"),
    _read_ogb,
)
_BINARY_OGB = Layout("a binary OGB dataset", ("raw/data.npz",), _read_binary_ogb)
SAINT = Layout(
    "a GraphSAINT dataset",
    ("adj_full.npz", "feats.npy", "class_map.json", "role.json"),
    _read_saint,
)


def large_layout(folder: Path) -> Layout | None:
    layouts = (REDDIT, OGB, _BINARY_OGB, SAINT)
    return next((layout for layout in layouts if layout.matches(folder)), None)
