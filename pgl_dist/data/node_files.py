"""The files that the keys `features`, `labels` and `split` name."""

from pathlib import Path

import numpy as np

from pgl_dist.data import edge_list
from pgl_dist.data.matrices import feature_rows, label_rows, read_npy, read_sparse
from pgl_dist.data.raw import ByNode
from pgl_dist.data.text_table import read_table
from pgl_dist.errors import UserError

_PARTS = {"train": 0, "valid": 1, "val": 1, "validation": 1, "test": 2}


def read_features(path: Path) -> ByNode:
    if path.is_dir():
        from pgl_dist.runs.run import load_run

        run = load_run(path)
        return ByNode(run.ids.values, run.embeddings, str(path), adds_nodes=False)
    if path.suffix.lower() == ".npy":
        return feature_rows(read_npy(path), str(path))
    if path.suffix.lower() == ".npz":
        return feature_rows(read_sparse(path), str(path))
    ids, *columns = read_table(path).columns
    try:
        return ByNode(ids, np.column_stack([c.cast("float32") for c in columns]), str(path))
    except ValueError as error:
        raise UserError(f"{path}: each row needs a node and its numbers: {error}.") from None


def read_labels(path: Path) -> ByNode:
    if path.suffix.lower() == ".npy":
        return label_rows(read_npy(path), str(path))
    pairs = edge_list.read_labels(path)
    return ByNode(pairs.ids, pairs.values, str(path))


def read_split(path: Path) -> ByNode:
    pairs = edge_list.read_labels(path)
    if unknown := set(pairs.values) - set(_PARTS):
        raise UserError(f"{path}: '{min(unknown)}' is not a part. Use train, valid or test.")
    return ByNode(pairs.ids, np.array([_PARTS[name] for name in pairs.values]), str(path))
