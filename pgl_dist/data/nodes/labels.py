"""Label tables: which columns hold the labels, and whether they are classes or measurements."""

import re
from dataclasses import replace

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes import tables
from pgl_dist.data.nodes.splits import split_columns
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.data.tabular.numbers import decimal_mark, is_number, parse_number
from pgl_dist.data.tabular.table import Table
from pgl_dist.errors import UserError

# With fewer classes than this, it says little that most of them have one node.
_FEW_CLASSES = 10
_MOST_FRACTIONAL_CLASSES = 100


def labels_of(table: Table, keys: DataKeys) -> ByNode:
    node, chosen = chosen_labels(table, keys)
    if keys.task == "regression":
        note(f"{table.where}: the targets are in {table.titles(chosen)}.")
        columns = table.read({node: "i", **dict.fromkeys(chosen, "f")})
        width = columns.numbers.shape[1]  # a cell of Parquet may hold a list
        names = _names(table, chosen) if width == len(chosen) else target_names(width)
        return ByNode(columns.ids[0], columns.numbers, table.where, names)
    if len(chosen) > 1:
        return _marked_labels(table, node, chosen)
    if len(table.filled) > 2:
        note(f"{table.where}: ids are in {table.title(node)}, labels in {table.titles(chosen)}.")
    columns = table.read({node: "i", chosen[0]: "t"})
    part = tables.named_labels(columns.ids[0], columns.texts[0], table.where)
    return in_role(part, keys, _names(table, chosen)[0] if table.names else "target")


def chosen_labels(table: Table, keys: DataKeys) -> tuple[int, list[int]]:
    """The column of ids, and the columns of labels: one of classes, marks, or targets."""
    node, others = tables.id_and_others(table, keys, "a label")
    if keys.label_column is not None:
        asked = keys.label_column if isinstance(keys.label_column, list) else [keys.label_column]
        chosen = sorted({table.column(name, "label_column") for name in asked})
        if node in chosen:
            raise UserError(f"{table.where}: {table.title(node)} holds the ids. Set id_column=.")
        return node, chosen
    of_split = split_columns(table)
    others = [column for column in others if column not in of_split] or others
    named = [column for column in tables.label_columns(table) if column in others]
    if keys.task == "regression":
        chosen = [c for c in named or others if tables.has_values(table, c)]
        among_features = keys.labels is not None and keys.labels == keys.features
        if not chosen or (len(chosen) > 1 and among_features and not named):
            raise _undecided(table, others)
        return node, chosen
    # A column that is called Label may hold a name to display, which no two nodes share.
    displayed = [column for column in named if _holds_names(table.cells(column))]
    if displayed and any(_repeats(table.cells(c)) for c in others):
        named = [column for column in named if column not in displayed]
    others = named or others
    marks = (re.fullmatch(r"[01](\.0+)?", row[c]) for row in table.sample for c in others)
    if len(others) > 1 and not all(marks):
        repeating = [column for column in others if _repeats(table.cells(column))]
        if len(repeating) != 1:
            raise _undecided(table, others)
        others = repeating
    return node, others


def in_role(part: ByNode, keys: DataKeys, name: str = "target") -> ByNode:
    """Labels that were read as classes become numeric targets, if `task` or their values say so."""
    if part.values.ndim == 2 or not part.classes:
        return part
    classes, labelled = part.classes, int((part.values >= 0).sum())
    scattered = len(classes) >= _FEW_CLASSES and 2 * len(classes) > labelled
    if keys.task != "regression":
        if not scattered and len(classes) <= _MOST_FRACTIONAL_CLASSES:
            return part
        if not all(map(is_number, classes)) or not (_numbers(part, keys) % 1).any():
            if scattered and len(classes) > 0.9 * labelled:
                warn(
                    f"{part.where}: {counted(labelled, 'label')} fall into {len(classes):,} "
                    "classes. If they are names, set label_column= to the column of classes. If "
                    "they are measurements, set task=regression."
                )
            return part
        warn_of_measurements(part.where)
    values = np.append(_numbers(part, keys), np.float32("nan"))[part.values]
    return replace(part, values=values[:, None], classes=(name,))


def target_rows(values: np.ndarray, where: str) -> ByNode:
    """From an array with a number, or a row of numbers, for each node. NaN means none."""
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf" or np.isinf(values).any():
        raise UserError(
            f"{where}: it holds {values.dtype} values in the shape {values.shape}, but targets "
            "are finite numbers in the shape (nodes,) or (nodes, targets), with NaN for none."
        )
    values = values.astype(np.float32).reshape(len(values), -1)
    return ByNode.rows(values, where, target_names(values.shape[1]))


def target_names(count: int) -> tuple[str, ...]:
    return ("target",) if count == 1 else tuple(f"target_{k}" for k in range(count))


def warn_of_measurements(where: str) -> None:
    warn(
        f"{where}: the labels are measurements, so they are read as numeric targets and not as "
        "classes. Set task=regression to predict them."
    )


def _numbers(part: ByNode, keys: DataKeys) -> np.ndarray:
    """The value of each class name."""
    names = part.classes or ()
    decimal = {"comma": ",", "point": ".", None: decimal_mark(names)}[keys.decimal]
    values = np.empty(len(names), np.float32)
    for place, name in enumerate(names):
        try:
            values[place] = parse_number(name, decimal)
        except ValueError as problem:
            raise UserError(
                f"{part.where}: the target '{name}' {problem}. task=regression needs numbers."
            ) from None
    if np.isinf(values).any():
        raise UserError(f"{part.where}: a target is infinite. Leave its cell empty.")
    return values


def _names(table: Table, columns: list[int]) -> tuple[str, ...]:
    return tuple(table.names[c] for c in columns) if table.names else target_names(len(columns))


def _repeats(cells: list[str]) -> bool:
    return 1 < len(set(cells)) <= len(cells) / 2


def _holds_names(cells: list[str]) -> bool:
    distinct = set(cells) - tables.MISSING
    measured = all(is_number(cell) and not cell.isdecimal() for cell in distinct)
    return len(distinct) > 0.9 * len(cells) > 3 and not measured


def _undecided(table: Table, columns: list[int]) -> UserError:
    return UserError(
        f"{table.where}: any of the columns {table.titles(columns)} could hold the labels. "
        "Set label_column= to its name or number."
    )


def _marked_labels(table: Table, node: int, others: list[int]) -> ByNode:
    """A column of 0s and 1s for each class."""
    columns = table.read({node: "i", **dict.fromkeys(others, "n")})
    if not np.isin(columns.numbers, (0, 1)).all():
        raise UserError(
            f"{table.where}: not all of its columns hold 0 or 1. Set label_column= to one column "
            "of classes, or task=regression for numeric targets."
        )
    note(f"{table.where}: each of the columns {table.titles(others)} marks a class.")
    classes = tuple(table.names[c] if table.names else str(k) for k, c in enumerate(others))
    marks = columns.numbers > 0
    if marks.sum(axis=1).max() <= 1:
        marks = np.where(marks.any(axis=1), marks.argmax(axis=1), -1)
    return ByNode(columns.ids[0], marks, table.where, classes)
