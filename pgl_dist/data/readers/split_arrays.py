"""A split that a dataset folder keeps as an array for each part, as PaGraph's does."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pgl_dist.data.by_node import ByNode
from pgl_dist.data.matrices import read_npy
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers

_EXTRA = "(mask|idx|index|indices|ids?|nids?|nodes)"
_NAME = re.compile(f"(?:{_EXTRA} )?(?:(train)|(val|valid|validation)|(test))(?: {_EXTRA})? npy")


def part_of_split(path: Path) -> int | None:
    """0 for train.npy or train_mask.npy, 1 for val.npy, 2 for test.npy, and None for others."""
    found = _NAME.fullmatch(plain_name(path.name))
    return found and next(part for part in range(3) if found[part + 2])


def read_split_arrays(paths: Sequence[Path]) -> ByNode:
    """Each array is a mask over the node ids 0, 1, 2 and so on, or lists the ids of its part."""
    members = []
    for path in paths:
        values = read_npy(path)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        flat = values.ndim == 1 and values.dtype.kind in "biuf"
        if flat and (values.dtype == bool or (len(values) > 2 and np.isin(values, (0, 1)).all())):
            members.append(np.flatnonzero(values))
        elif flat and values.dtype.kind in "iu":
            members.append(values.astype(np.int64))
        else:
            raise UserError(
                f"{path}: it holds {values.dtype} values in the shape {values.shape}, but a part "
                "of a split is a 0 or a 1 for each node, or a list of node ids. Set split=."
            )
    parts = np.repeat([part_of_split(path) or 0 for path in paths], list(map(len, members)))
    where = ", ".join(map(str, paths))
    return ByNode(from_numbers(np.concatenate(members)), parts, where)
