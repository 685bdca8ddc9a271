"""Node data as mappings, from JSON files and from Python."""

import json
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes.labels import named_labels, target_rows
from pgl_dist.data.nodes.splits import named_parts
from pgl_dist.data.notes import note
from pgl_dist.data.raw import as_ids, coded_texts
from pgl_dist.data.tabular.source import read_text
from pgl_dist.errors import UserError
from pgl_dist.graph.features import FeatureColumns, FeatureTable

_LISTS = (list, tuple, set, range, np.ndarray)


def read_json(path: Path, encoding: str | None) -> Mapping[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        for name, value in pairs if len(values) < len(pairs) else ():
            if values[name] != value:
                raise UserError(
                    f"{path}: '{name}' is given twice, with different values. Keep one."
                )
        return values

    text = read_text(path, encoding)
    try:
        content = json.loads(text, object_pairs_hook=without_repeats)
    except UserError:
        raise
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON: {error}.") from None
    if not isinstance(content, dict) or not content:
        raise UserError(f'{path}: it must be one object, such as {{"node": [1, 5], ...}}.')
    return content


def mapped_features(lists: Mapping[Any, Any], where: str) -> ByNode:
    """Lists of one length are vectors. Lists of several lengths name the columns that are 1."""
    ids = as_ids(lists, where)
    try:
        lengths = np.array([len(row) for row in lists.values()])
        values = np.array(list(chain.from_iterable(lists.values())))
        if values.ndim != 1 or values.dtype.kind not in "biuf" or not len(values):
            raise ValueError
    except (TypeError, ValueError):
        raise UserError(
            f"{where}: each node needs a list of numbers, and no other value."
        ) from None
    indices = values.dtype.kind in "iu" and values.min() >= 0
    if lengths.min() == lengths.max():
        vectors = values.reshape(len(ids), -1)
        if indices and values.max() > 1 and np.diff(np.sort(vectors)).all():
            note(f"{where}: all lists have one length, so they are vectors and not column numbers.")
        return ByNode(ids, vectors, where)
    if not indices or values.max() >= 2**31:
        odd = int((lengths != lengths[0]).argmax())
        raise UserError(
            f"{where}: the list of '{ids[0]}' has {lengths[0]} numbers, and that of '{ids[odd]}' "
            f"has {lengths[odd]}. Give vectors of one length, or lists of column numbers."
        )
    from scipy import sparse

    offsets = np.concatenate([[0], np.cumsum(lengths)])
    marks = sparse.csr_matrix((np.ones(len(values), bool), values, offsets))
    note(f"{where}: each list names the columns that are 1, out of {marks.shape[1]:,}.")
    columns = FeatureColumns.of_numbers(FeatureTable(marks.shape[1], listed=True), len(ids))
    return ByNode(ids, marks, where, columns=columns)


def mapped_labels(classes: Mapping[Any, Any], where: str, keys: DataKeys) -> ByNode:
    """A class, a list of classes, or a list with a 0 or a 1 for each class."""
    lists = [list(one) if isinstance(one, _LISTS) else [one] for one in classes.values()]
    if any(isinstance(name, (*_LISTS, dict)) for some in lists for name in some):
        raise UserError(f"{where}: each node needs a class or a list of classes.")
    lengths = set(map(len, lists))
    if len(lengths) == 1 and min(lengths) > 1 and set(chain.from_iterable(lists)) <= {0, 1}:
        lists = [np.flatnonzero(marks).tolist() for marks in lists]
    pairs = [(n, name) for n, some in zip(classes, lists, strict=True) for name in some or [None]]
    names = coded_texts(["" if name is None else str(name) for _, name in pairs])
    return named_labels(as_ids((node for node, _ in pairs), where), names, where, keys)


def mapped_targets(lists: Mapping[Any, Any], where: str) -> ByNode:
    try:
        rows = target_rows(np.array(list(lists.values()), np.float64), where)
    except (TypeError, ValueError):
        raise UserError(f"{where}: each node needs a list of as many finite numbers.") from None
    return ByNode(as_ids(lists, where), rows.values, where, rows.classes)


def mapped_split(parts: Mapping[Any, Any], where: str) -> ByNode:
    """The nodes of each part, or the part of each node."""
    pairs: list[tuple[Any, Any]] = []
    for name, value in parts.items():
        if isinstance(value, np.ndarray) and value.dtype == bool:
            value = np.flatnonzero(value)
        pairs += [(node, name) for node in value] if isinstance(value, _LISTS) else [(name, value)]
    names = coded_texts([str(name) for _, name in pairs])
    return named_parts(as_ids((node for node, _ in pairs), where), names, where)
