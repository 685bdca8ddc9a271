"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable

_SPACES = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(\D|$))")
_NUMBER = re.compile(
    r"[-+]?((\d+([.,]\d{3})*[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A
)
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ].*)?|\d\d?[./]\d\d?[./]\d{4}( .*)?|\d\d?:\d\d.*")
# How programs write a cell that has no number.
NO_NUMBER = {"", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "\\n", "?", "-", "."}


def _tidy(cell: str) -> str:
    return _SPACES.sub("", cell.strip().replace("\u2212", "-"))


def is_number(cell: str) -> bool:
    return len(cell) < 400 and bool(_NUMBER.fullmatch(cell) or _NUMBER.fullmatch(_tidy(cell)))


def is_date(cell: str) -> bool:
    """A day or a time of day, in any of the usual orders."""
    return bool(_DATE.fullmatch(cell))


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
        raise ValueError("may have a decimal comma or a thousands mark. Set decimal=comma or point")
    decimal = decimal or decimal_mark([text]) or "."
    group = "," if decimal == "." else "."
    if group in text and not _GROUPED[group].fullmatch(text):
        raise ValueError(f"does not have the decimal mark '{decimal}' of the other numbers")
    try:
        return float(text.replace(group, "").replace(decimal, "."))
    except ValueError:
        raise ValueError("is not a number") from None
