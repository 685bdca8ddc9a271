"""Labels: which columns hold them, whether they are classes or measurements, and which classes.

Their text may have marks for no label, several spellings of one class, and lists.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes import layout
from pgl_dist.data.nodes.layout import MISSING, UNKNOWN
from pgl_dist.data.nodes.splits import split_columns
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.data.raw import compacted
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import NO_NUMBER, decimal_mark, is_number, parse_number
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import Table
from pgl_dist.data.tabular.times import are_dates
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import number_nodes

# With fewer classes than this, it says little that most of them have one node.
_FEW_CLASSES = 10
_MOST_FRACTIONAL_CLASSES = 100
_FEWEST_ANSWERS = 20  # in fewer rows, 0 and 1 may well be the first of many classes
_GROUP = Pattern("(node )?(category|group|community)( id| name)?")
_OCCASION = Pattern(
    "(.* )?(time|timestamp|date|day|week|month|year|quarter|season|period|step|round|snapshot)|ts"
    "|(user|item|movie|product|customer|node)( ?id)?( [12ab])?"
)

_CAPITALS = re.compile("[A-Z]{2,5}")
_TRUTHS = dict.fromkeys(["1", "y", "t", "yes", "true"], True)
_TRUTHS |= dict.fromkeys(["0", "n", "f", "no", "false"], False)
_BRACKETED = re.compile(r"\[.*\]|\{.*\}")


def labels_of(table: Table, keys: DataKeys) -> ByNode:
    node, chosen = chosen_labels(table, keys)
    # Only such a column tells a node's several classes from its labels at several occasions.
    occasions = [c for c in table.named(_OCCASION) + _dates(table) if c not in (node, *chosen)][:1]
    as_text = len(chosen) == 1 and keys.task != "regression"
    roles = dict.fromkeys(chosen, "t" if as_text else "f") | dict.fromkeys(occasions, "t")
    columns = table.read({node: "i", **roles})
    textual = sorted(column for column, role in roles.items() if role == "t")
    texts = dict(zip(textual, map(compacted, columns.texts), strict=True))
    ids, titles = columns.ids[0], _names(table, chosen)
    for column in occasions:
        _refuse_occasions(table, column, ids, texts[column])
    if len(table.filled) > 2:
        note(f"{table.where}: ids are in {table.title(node)}, labels in {table.titles(chosen)}.")
    if as_text:
        part = in_role(named_labels(ids, texts[chosen[0]], table.where, keys), keys, titles[0])
        if not keys.exact_classes:
            _refuse_both_answers(part)
    elif keys.task == "regression":
        width = columns.numbers.shape[1]  # a cell of Parquet may hold a list
        targets = titles if width == len(chosen) else target_names(width)
        part = ByNode(ids, columns.numbers, table.where, targets)
    else:
        classes = titles if table.names else tuple(map(str, range(len(chosen))))
        part = _marked_labels(ByNode(ids, columns.numbers, table.where, classes))
    return replace(part, column_names=titles if table.names else ())


def asked_labels(keys: DataKeys) -> list[str | int]:
    if keys.label_column is None:
        return []
    return keys.label_column if isinstance(keys.label_column, list) else [keys.label_column]


def chosen_labels(table: Table, keys: DataKeys) -> tuple[int, list[int]]:
    """The column of ids, and the columns of labels: one of classes, marks, or targets."""
    node, others = layout.id_and_others(table, keys, "a label")
    targets = [column for column in table.named(names.TARGET) if column in others]
    if node in table.named(names.SOURCE) and targets and len(others) > 1 and not keys.id_column:
        raise UserError(
            f"{table.where}: its rows are pairs of nodes, in {table.titles([node, targets[0]])}, "
            "but a label belongs to one node. To classify edges, use the recipe relational, with "
            "the edges as a table of two links. To predict which pairs are edges, set "
            "task=link. If the rows are nodes after all, set id_column= and label_column=."
        )
    if keys.label_column is not None:
        chosen = sorted({table.column(name, "label_column") for name in asked_labels(keys)})
        if node in chosen:
            raise UserError(f"{table.where}: {table.title(node)} holds the ids. Set id_column=.")
        return node, chosen
    apart = split_columns(table) + _dates(table)
    others = [column for column in others if column not in apart] or others
    named = [c for c in layout.label_columns(table) or table.named(_GROUP) if c in others]
    if keys.task == "regression":
        chosen = [c for c in named or others if layout.has_values(table, c)]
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
    if keys.task != "regression":
        if not _are_measurements(part, keys):
            return part
        note_measurements(part.where)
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


def note_measurements(where: str) -> None:
    note(f"{where}: the labels are measurements, which task=regression predicts.")


def _are_measurements(part: ByNode, keys: DataKeys) -> bool:
    classes, labelled = part.classes or (), int((part.values >= 0).sum())
    if len(classes) < _FEW_CLASSES:
        return False
    unshared = len(classes) > 0.9 * labelled and not keys.exact_classes
    if all(map(is_number, classes)):
        many = len(classes) > min(labelled / 2, _MOST_FRACTIONAL_CLASSES)
        return (unshared and len(classes) > 2 * _FEW_CLASSES) or (
            many and bool((_numbers(part, keys) % 1).any())
        )
    if unshared:
        raise UserError(
            f"{part.where}: {counted(labelled, 'label')} fall into {len(classes):,} classes, such "
            f"as '{classes[0]}'. If they are names, set label_column= to the column of classes. If "
            "they are measurements, set task=regression. If they are classes, exact_classes=true."
        )
    return False


def _dates(table: Table) -> list[int]:
    return [column for column in table.filled if are_dates(table.cells(column)[:20])]


def _refuse_occasions(table: Table, column: int, ids: pa.Array, cells: pa.Array) -> None:
    nodes, (rows,) = number_nodes([ids])
    codes, last = to_numbers(cells.indices), np.zeros(len(nodes), np.int64)
    last[rows] = codes
    if len(again := np.flatnonzero(last[rows] != codes)):
        raise UserError(
            f"{table.where}: '{nodes[int(rows[again[0]])]}' has labels for several values of "
            f"{table.title(column)}, but a node has one set of labels. Keep one row a node, such "
            "as its latest, or make a node of each row. If a node does have all of those classes, "
            "remove that column."
        )


def _refuse_both_answers(part: ByNode) -> None:
    """A node that is labelled both yes and no would make a multi-label task of it."""
    if (
        len(part.ids) < _FEWEST_ANSWERS
        or part.values.ndim > 1
        or not are_answers(part.classes or ())
    ):
        return
    nodes, (rows,) = number_nodes([part.ids])
    if len(both := np.intersect1d(rows[part.values == 0], rows[part.values == 1])):
        raise UserError(
            f"{part.where}: '{nodes[int(both[0])]}' is labelled both "
            f"{' and '.join(part.classes or ())}. Keep one row a node, such as its latest. If a "
            "node may have both classes, set exact_classes=true."
        )


def _numbers(part: ByNode, keys: DataKeys) -> np.ndarray:
    """The value of each class name."""
    classes = part.classes or ()
    decimal = layout.DECIMAL_MARKS.get(keys.decimal) or decimal_mark(classes)
    values = np.empty(len(classes), np.float32)
    for place, name in enumerate(classes):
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
    distinct = set(cells) - layout.MISSING
    measured = all(is_number(cell) and not cell.isdecimal() for cell in distinct)
    return len(distinct) > 0.9 * len(cells) > 3 and not measured


def _undecided(table: Table, columns: list[int]) -> UserError:
    return UserError(
        f"{table.where}: any of the columns {table.titles(columns)} could hold the labels. "
        "Set label_column= to its name or number."
    )


def _marked_labels(part: ByNode) -> ByNode:
    """From a column of 0s and 1s for each class."""
    if not np.isin(part.values, (0, 1)).all():
        raise UserError(
            f"{part.where}: not all of its columns hold 0 or 1. Set label_column= to one column "
            "of classes, or task=regression for numeric targets."
        )
    marks = part.values > 0
    if marks.sum(axis=1).max() <= 1:
        marks = np.where(marks.any(axis=1), marks.argmax(axis=1), -1)
    return replace(part, values=marks)


def named_labels(ids: pa.Array, texts: pa.Array, where: str, keys: DataKeys) -> ByNode:
    """`texts` is a dictionary of cells. Classes are put in the order of their names."""
    cells = [str(cell) for cell in texts.dictionary.to_pylist()]
    others = set(cells) - MISSING - {"NA"}
    # R writes NA for a missing value, but beside EU it is North America.
    is_code = any(map(_CAPITALS.fullmatch, others - {"NO"})) or len(others) < 2
    is_class = (is_code or keys.exact_classes) and not all(map(is_number, others))
    blanks = MISSING if is_class else MISSING | {"NA"}
    lists = [[] if cell in blanks else [cell] for cell in cells]
    if not keys.exact_classes:
        if keys.task != "regression":
            lists = _split_lists(lists, where)
        counts = Counter[str]()
        rows_of_cells = np.bincount(to_numbers(texts.indices), minlength=len(lists))
        for some, count in zip(lists, rows_of_cells.tolist(), strict=True):
            counts.update(dict.fromkeys(some, count))
        commonest_first = sorted(counts, key=lambda name: (-counts[name], name))
        class_of = _class_names(commonest_first, keys, where)
        lists = [[class_of[name] for name in some if name in class_of] for some in lists]
    classes = tuple(sorted({name for some in lists for name in some}))
    if not classes:
        raise UserError(f"{where}: no row has a label. Check label_column.")

    # A row of the result for each class of each cell, and one for a cell that has none.
    place_of = {name: place for place, name in enumerate(classes)}
    places = np.full((len(lists), max(map(len, lists))), -1, np.int32)
    for row, some in zip(places, lists, strict=True):
        row[: len(some)] = [place_of[name] for name in some]
    places = places[to_numbers(texts.indices)]
    if unlabelled := int((places[:, 0] < 0).sum()):
        note(f"{where}: the label is missing in {counted(unlabelled, 'row')}.")
    if places.shape[1] == 1:
        return ByNode(ids, places[:, 0], where, classes)
    rows, slots = np.nonzero((places >= 0) | (np.arange(places.shape[1]) == 0))
    return ByNode(ids.take(rows), places[rows, slots], where, classes)


def _split_lists(lists: list[list[str]], where: str) -> list[list[str]]:
    cells = [some[0] for some in lists if some]
    if cells and all(map(_BRACKETED.fullmatch, cells)):  # as Python, JSON and PostgreSQL write
        item = re.compile(r"""'([^']*)'|"([^"]*)"|([^][{},\s][^][{},]*)""")
        return [["".join(found) for found in item.findall("".join(some))] for some in lists]
    for mark in "|;, ":
        if _separates(mark, cells):
            note(f"{where}: '{mark}' separates a cell's classes. If not, set exact_classes=true.")
            return [_items("".join(some), mark) for some in lists]
    return lists


def _items(cell: str, mark: str) -> list[str]:
    return [item.strip() for item in cell.split(mark) if item.strip()]


def _separates(mark: str, cells: list[str]) -> bool:
    """Items of lists recur. Names hold commas and spaces too, so those need more evidence."""
    lists = [_items(cell, mark) for cell in cells if mark in cell]
    counts = Counter(item for some in lists for item in some)
    alone = set(counts) & set(cells)
    if mark in "|;":
        return bool(alone) or max(counts.values(), default=0) > 1
    if all(map(is_number, cells)):  # 1,5 and 2,5 have a decimal comma
        return len(alone) == len(counts) and len({some[-1] for some in lists}) > 1
    often_alone, combined = len(alone) > len(counts) / 2, len(counts) < len(lists)
    if mark == ",":
        return often_alone or combined
    return often_alone and (combined or len(alone) == len(counts))  # `very high` is one class


def first_spellings(names: Sequence[str]) -> dict[str, str]:
    """For each name, the first that differs from it only in spelling."""
    wholes = [re.sub(r"^(-?\d+)\.0+$", r"\1", name) for name in names]
    plains = [unicodedata.normalize("NFKC", whole).casefold().strip(". ") for whole in wholes]
    answers = are_answers(set(plains) - UNKNOWN - {"-1"})
    first_of, spellings = {}, dict[str | bool, str]()
    for name, whole, plain in zip(names, wholes, plains, strict=True):
        gist = plain if len(plain) > 1 else whole  # A and a are two letters, but Red is red
        first_of[name] = spellings.setdefault(_TRUTHS.get(plain, gist) if answers else gist, whole)
    return first_of


def are_answers(names: Collection[str]) -> bool:
    """Whether they are yes and no, each in whatever spellings."""
    return {_TRUTHS.get(name.casefold()) for name in names} == {True, False}


def _class_names(names: list[str], keys: DataKeys, where: str) -> dict[str, str]:
    """The class of each name, in its first spelling. A mark for no label has none."""
    class_of = first_spellings(names)
    classes = set(class_of.values())
    marks = {name for name in classes if name.lower() in UNKNOWN}
    words = {name for name in classes if name.lower() in NO_NUMBER}
    if all(map(is_number, classes - marks - words)):
        marks |= words
    others = classes - marks - {"-1"}
    numbers = [name for name in others if is_number(name)]
    beside_classes = len(others) > 1 and all(map(str.isdecimal, numbers))
    if "-1" in classes and beside_classes and keys.task != "regression":
        marks.add("-1")
    if len(classes - marks) < 2:  # the mark is then one of the two answers
        return class_of
    if marks:
        warn(
            f"{where}: nodes labelled {' or '.join(map(repr, sorted(marks)))} count as having no "
            "label. exact_classes=true makes that a class."
        )
    return {name: found for name, found in class_of.items() if found not in marks}
