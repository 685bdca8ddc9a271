"""Which of a table's columns are numbers, dates or categories. Only training rows decide that."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.config.data import DataKeys
from pgl_dist.data.nodes.layout import DECIMAL_MARKS, NO_VALUE, is_id_name, is_value
from pgl_dist.data.related.cells import Cells
from pgl_dist.data.tabular.numbers import decimal_mark, parse_numbers
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.data.tabular.times import is_date
from pgl_dist.graph.arrow import from_texts, to_numbers
from pgl_dist.graph.sets import Column

MOST_CATEGORIES = 1000  # of a column; the rarer ones share one code
_STUDIED_ROWS = 2000
_USUAL = 0.9  # if this share of many distinct cells are numbers or dates, the others are mistakes
_MANY_CELLS = 20
_CODE = Pattern("(.* )?(code|type|status|category|zip|zipcode|postcode|key|sk|fk)")


def settle_column(
    name: str, cells: Cells, rows: np.ndarray, fewest: int, is_category: bool, keys: DataKeys
) -> Column | None:
    """None if `rows` show nothing to learn from. A category needs the `fewest` rows at least."""
    kind = cells.values.type
    if pa.types.is_nested(kind) or "binary" in str(kind) or pa.types.is_time(kind):
        return None
    filled = cells.without(NO_VALUE)
    studied = rows[filled.codes[rows] >= 0]
    if not len(studied):
        return None
    if cells.is_date and not is_category:
        return Column(name, "date")
    # Numbers that name things have no order to learn from.
    if not (is_category or is_id_name(name) or _CODE.fullmatch(plain_name(name))):
        if not cells.is_text:
            return Column(name, "number")
        sample = filled.take(studied[:: max(1, len(studied) // _STUDIED_ROWS)])
        if column := _spelled(name, sample, filled, keys):
            return column
    categories = _commonest(cells.without().take(rows), fewest)
    return Column(name, "category", categories) if categories else None


def read_column(column: Column, cells: Cells, keys: DataKeys) -> np.ndarray:
    """The values, in the form that `Column` describes."""
    if column.kind == "category":
        cells = cells.without()
        places = to_numbers(pc.index_in(_category_names(cells), from_texts(column.categories)))
        return cells.by_row(np.where(places < 0, np.int32(len(column.categories)), places), -1)
    cells = cells.without(NO_VALUE)
    if column.kind == "date":
        return in_microseconds(cells.times(keys.date_order or column.date_order).values)
    advice = "Mend it, or list the column in its table's categories or drop"
    decimal = DECIMAL_MARKS.get(keys.decimal) or column.decimal
    return cells.numbers(decimal, column.unit, advice).astype(np.float32)


def in_microseconds(seconds: np.ndarray) -> np.ndarray:
    """Rounded, so that one moment is one number, whatever unit it was written in."""
    return np.round(seconds * 1e6) / 1e6


def _spelled(name: str, sample: Cells, cells: Cells, keys: DataKeys) -> Column | None:
    """A column of text that spells numbers or dates."""
    texts = sorted(sample.values.to_pylist())
    needed = _USUAL * len(texts) if len(texts) >= _MANY_CELLS else len(texts)
    decimal = DECIMAL_MARKS.get(keys.decimal)
    # A ledger's 12.50- counts, so that it is refused by its row and not taken for text.
    if sum(is_value(text.removesuffix("-")) for text in texts) >= needed:
        return Column(name, "number", decimal=decimal or decimal_mark(texts))
    if numbers := parse_numbers(texts, cells.where, decimal):
        return Column(name, "number", unit=numbers.unit, decimal=numbers.decimal)
    some = texts[:: max(1, len(texts) // 50)]
    if sum(map(is_date, some)) >= needed / len(texts) * len(some):
        return Column(name, "date", date_order=cells.times(keys.date_order).order)
    return None


def _commonest(cells: Cells, fewest: int) -> list[str]:
    names = _category_names(cells).dictionary_encode()
    codes = to_numbers(names.indices)[cells.codes[cells.codes >= 0]]
    counts = np.bincount(codes, minlength=len(names.dictionary))
    places = np.flatnonzero(counts >= fewest)
    texts = names.dictionary.take(places).to_pylist()
    ranked = sorted(zip((-counts[places]).tolist(), texts, strict=True))
    return [text for _, text in ranked[:MOST_CATEGORIES]]


def _category_names(cells: Cells) -> pa.Array:
    """In lower case, since each program has its own way to write True."""
    return pc.utf8_lower(cells.names().cast(pa.large_string()))
