"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.errors import UserError

_SPACES = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(\D|$))")
_NUMBER = re.compile(
    r"[-+]?((\d+((,\d\d)*[.,]\d{3})*[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A
)
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d\d)*(,\d{3})+(\.\d*)?"),  # India groups by two
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_CURRENCY = Pattern(
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿￥]|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|CAD|AUD|BRL|Rs\.?|kr\.?|zł|Kč|元"
)
_AMOUNT = Pattern(
    rf"(?P<sign>[-+]?)\s*(?P<before>{_CURRENCY.pattern})?\s*"
    r"(?P<number>[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?)\s*"
    rf"(?P<after>{_CURRENCY.pattern}|[%‰]|°\s?[CF]?|[^\W\d_]+(/[^\W\d_]+)?[²³]?\.?)?"
)
_SET_DECIMAL = "Set decimal=comma or point"
# How programs write a cell that has no number.
NO_NUMBER = {"", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "\\n", "?", "-", "."}


class Numbers(NamedTuple):
    """A column's values, and its spelling, by which later files can be read."""

    values: np.ndarray  # float64, and NaN for a blank
    decimal: str | None  # "." or ",", or None if no cell tells
    unit: str  # such as "$", "%" or "kg", or empty


def _tidy(cell: str) -> str:
    return _SPACES.sub("", cell.strip().replace("\u2212", "-"))


def is_number(cell: str) -> bool:
    return len(cell) < 400 and bool(_NUMBER.fullmatch(cell) or _NUMBER.fullmatch(_tidy(cell)))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first telling cell has. 1,234 and 1.234 do not tell."""
    for cell in map(_tidy, cells):
        if ("," in cell or "." in cell) and is_number(cell) and not _EITHER.fullmatch(cell):
            if _GROUPED[","].fullmatch(cell):
                return "."
            return "," if "," in cell or _GROUPED["."].fullmatch(cell) else "."
    return None


def parse_number(cell: str, decimal: str | None) -> float:
    """Raises a ValueError that ends a sentence about the cell. `decimal` is None if unknown."""
    text = _tidy(cell)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    if not is_number(text):
        raise ValueError("is not a number")
    if decimal is None and "," in text and _EITHER.fullmatch(text):
        raise ValueError("may have a decimal comma or a thousands mark. " + _SET_DECIMAL)
    decimal = decimal or decimal_mark([text]) or "."
    group = "," if decimal == "." else "."
    if group in text and not _GROUPED[group].fullmatch(text):
        raise ValueError(f"does not have the decimal mark '{decimal}' of the other numbers")
    try:
        return float(text.replace(group, "").replace(decimal, "."))
    except ValueError:
        raise ValueError("is not a number") from None


def split_unit(cell: str) -> tuple[str, str]:
    """('-3,120.00', '$') for -$3,120.00. A cell that is no amount comes back with no unit."""
    text = _tidy(cell)
    if text.startswith("(") and text.endswith(")"):  # an accountant's loss
        text = f"-{text[1:-1]}"
    amount = _AMOUNT.fullmatch(text)
    if not amount or (amount["before"] and amount["after"]):
        return cell, ""
    unit = amount["before"] or amount["after"] or ""
    if len(unit) > 3:  # 1 year, 2 years
        unit = unit.lower().removesuffix("s")
    return amount["sign"] + amount["number"], unit


def parse_amount(cell: str, decimal: str | None, unit: str) -> float:
    """As `parse_number`, for a cell that may have this unit. 12% is 0.12."""
    number, found = split_unit(cell)
    if found and found != unit:
        raise ValueError(f"is not in {unit}, as the others are" if unit else "is not a number")
    if decimal is None and _CURRENCY.fullmatch(found) and _EITHER.fullmatch(number):
        if found[-1] not in "$£¥₹￥" or cell.rstrip().endswith(found):
            raise ValueError("may have a decimal mark or a thousands mark. " + _SET_DECIMAL)
        decimal = "."
    value = parse_number(number, decimal)
    return value / 100 if found == "%" else value


def common_unit(cells: Iterable[str]) -> str | None:
    """The unit, perhaps empty, that makes a number of each filled cell. None if there is none.

    A cell may leave out a currency, and 0 needs no unit. Otherwise 12 and 12A are codes.
    """
    units = set()
    for cell in cells:
        if cell.strip().lower() in NO_NUMBER:
            continue
        number, unit = split_unit(cell)
        if not is_number(number) and number.strip().lower() not in ("true", "false"):
            return None
        if unit or number.strip("0., "):
            units.add(unit)
    if units and all(map(_CURRENCY.fullmatch, units - {""})):
        return max(units)  # parse_amount refuses a second currency
    return None if len(units) > 1 else next(iter(units), "")


def parse_numbers(cells: Sequence[str], where: str, decimal: str | None = None) -> Numbers | None:
    """None if the cells are text. Numbers whose spelling is in doubt are refused."""
    unit = common_unit(cells)
    if unit is None:
        return None
    decimal = decimal or decimal_mark(split_unit(cell)[0] for cell in cells)
    values = np.full(len(cells), np.nan)
    for place, cell in enumerate(cells):
        if cell.strip().lower() in NO_NUMBER:
            continue
        try:
            values[place] = parse_amount(cell, decimal, unit)
        except ValueError as problem:
            raise UserError(f"{where}: {cell!r:.60} {problem}.") from None
    return Numbers(values, decimal, unit)
