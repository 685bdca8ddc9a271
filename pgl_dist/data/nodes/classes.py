"""From the text of labels to classes: marks for no label, spellings of one class, and lists."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.nodes.layout import MISSING, UNKNOWN
from pgl_dist.data.notes import counted, note, warn
from pgl_dist.data.tabular.numbers import NO_NUMBER, is_number
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers

_CAPITALS = re.compile("[A-Z]{2,5}")
_TRUTHS = dict.fromkeys(["1", "y", "t", "yes", "true"], True)
_TRUTHS |= dict.fromkeys(["0", "n", "f", "no", "false"], False)
_BRACKETED = re.compile(r"\[.*\]|\{.*\}")


def named_labels(
    ids: pa.Array, texts: pa.Array, where: str, keys: DataKeys | None = None
) -> ByNode:
    """`texts` is a dictionary of cells. Classes are put in the order of their names."""
    keys = keys or DataKeys()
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
