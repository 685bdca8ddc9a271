"""Splits, as a column of part names or as a mask for each part."""

import re

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes import layout
from pgl_dist.data.notes import note
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import Table, plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers

_PARTS = (("train", "training"), ("valid", "val", "validation", "dev"), ("test", "testing"))
_PART_OF = {name: part for part, spellings in enumerate(_PARTS) for name in spellings}
_MASK = Pattern(
    rf"(?:(?:is|in|mask) )?({'|'.join(_PART_OF)})(?: (?:mask|set|split|idx|flag))?( \d+)?"
)
_WORD = re.compile("t|f|y|n|yes|no", re.I)  # as PostgreSQL, R and people write truth values
_FLAG = re.compile(rf"[01](\.0+)?|true|false|{_WORD.pattern}|", re.I)
_MOST_PARTS = 5


def split_columns(table: Table) -> list[int]:
    """The columns that say which part a node is in. They are neither features nor labels."""
    return [*mask_columns(table), *part_columns(table)]


def part_columns(table: Table) -> list[int]:
    """Those that hold train, valid and test, or that are called split and hold a few values."""
    found = []
    for column in table.filled:
        first = table.sample[0][column]
        called_split = plain_name(table.title(column)) == "split"
        if not (called_split or first in layout.MISSING or first.lower() in _PART_OF):
            continue
        cells = {cell.lower() for cell in table.cells(column) if cell not in layout.MISSING}
        if called_split:
            is_split = len(cells) <= _MOST_PARTS
        else:  # a column of only `valid` is a status, and one of `dev` and `test` a team
            is_split = cells <= set(_PART_OF) and bool(cells & {*_PARTS[0]})
        if is_split:
            found.append(column)
    return found


def mask_columns(table: Table, *, asked: bool = False) -> dict[int, int]:
    """The part that each mask marks. `asked` says that the table was given as the split.

    Otherwise a lone column called `train`, `training` or `valid` may mean anything, and is no mask.
    """
    masks, sure, trains = {}, False, False
    for column in table.named(_MASK):
        found = _MASK.fullmatch(name := plain_name(table.title(column)))
        if found and all(map(_FLAG.fullmatch, table.cells(column))):
            masks[column] = _PART_OF[found[1]]
            trains |= masks[column] == 0
            sure |= "mask" in name or (masks[column] == 0 and name not in _PART_OF)
    return masks if sure or (trains and (asked or len(masks) > 1)) else {}


def inner_split(table: Table, keys: DataKeys) -> ByNode | None:
    """The split that a table of features or labels holds beside them."""
    columns = split_columns(table)
    if not columns:
        return None
    try:
        split = split_of(table, keys)
    except UserError as error:
        raise UserError(f"{error} Or set another split, such as split=[0.6,0.2,0.2].") from None
    note(f"{table.where}: the split is in {table.titles(columns)}. split= sets another.")
    return split


def split_of(table: Table, keys: DataKeys) -> ByNode:
    node, others = layout.id_and_others(table, keys, "train, valid or test")
    named = [c for c in others if any(cell.lower() in _PART_OF for cell in table.cells(c))]
    masks, parts = mask_columns(table, asked=True), part_columns(table)
    if masks and not parts:
        if len(set(masks.values())) < len(masks):
            raise UserError(
                f"{table.where}: the masks {table.titles(list(masks))} are of several splits. "
                "Keep one mask for each part."
            )
        return _from_masks(_read_masks(table, node, list(masks)), [*masks.values()])
    if len(parts) > 1:
        raise UserError(f"{table.where}: each of {table.titles(parts)} is a split. Keep one.")
    columns = table.read({node: "i", (parts or named or others)[0]: "t"})
    return named_parts(columns.ids[0], columns.texts[0], table.where)


def _read_masks(table: Table, node: int, masks: list[int]) -> ByNode:
    if not any(_WORD.fullmatch(cell) for column in masks for cell in table.cells(column)):
        columns = table.read({node: "i", **dict.fromkeys(masks, "f")})
        return ByNode(columns.ids[0], columns.numbers, table.where)
    columns, marks = table.read({node: "i", **dict.fromkeys(masks, "t")}), []
    for texts in columns.texts:
        found, places = list(map(str, texts.dictionary.to_pylist())), to_numbers(texts.indices)
        for text in (found[place] for place in np.unique(places)):
            if not _FLAG.fullmatch(text) and text not in layout.MISSING:
                raise UserError(f"{table.where}: a mask holds '{text}'. Write yes or no.")
        marks.append(np.array([text.lower().startswith(("1", "t", "y")) for text in found])[places])
    return ByNode(columns.ids[0], np.column_stack(marks), table.where)


def named_parts(ids: pa.Array, texts: pa.Array, where: str) -> ByNode:
    found = [str(name) for name in texts.dictionary.to_pylist()]
    for name in found:
        if name.lower() not in _PART_OF and name not in layout.MISSING:
            raise UserError(
                f"{where}: '{name}' is not a part. Write train, valid or test after each node, or "
                "nothing for a node that is in none. Name masks train_mask, val_mask and test_mask."
            )
    values = np.array([_PART_OF.get(name.lower(), -1) for name in found])
    return ByNode(ids, values[to_numbers(texts.indices)], where)


def split_rows(values: np.ndarray, where: str) -> ByNode:
    """From an array of part numbers, a boolean training mask, or three masks side by side."""
    flags = values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())
    if flags and values.shape[1:] == (3,):
        return _from_masks(ByNode.rows(values, where), [0, 1, 2])
    if values.ndim == 1 and values.dtype == bool:
        return _from_masks(ByNode.rows(values[:, None], where), [0])
    if values.ndim == 1 and flags and values.any():
        raise UserError(
            f"{where}: it holds only 0 and 1, so it may be a mask in which 1 trains, or part "
            "numbers in which 0 trains. Save a training mask as booleans, with astype(bool), or "
            "give a table of each node and train, valid or test."
        )
    if values.ndim != 1 or values.dtype.kind not in "iu" or values.max(initial=0) > 2:
        raise UserError(
            f"{where}: an array needs a number for each node: 0 to train, 1 to validate, 2 to "
            "test, or -1 for none. It may also be a boolean training mask, or the three masks in "
            "the shape (nodes, 3)."
        )
    return ByNode.rows(values, where)


def _from_masks(masks: ByNode, parts: list[int]) -> ByNode:
    marked = masks.values > 0
    if len(twice := np.flatnonzero(marked.sum(axis=1) > 1)):
        node = masks.ids[int(twice[0])].as_py()
        raise UserError(f"{masks.where}: the node '{node}' is in two masks. Keep it in one.")
    # One mask alone divides the nodes in two.
    rest = -1
    if len(parts) == 1:
        rest = 2 if parts == [0] else 0
        note(f"{masks.where}: the nodes outside its one mask are in the part {_PARTS[rest][0]}.")
    values = np.where(marked.any(axis=1), np.array(parts)[marked.argmax(axis=1)], rest)
    return ByNode(masks.ids, values, masks.where, by_position=masks.by_position)
