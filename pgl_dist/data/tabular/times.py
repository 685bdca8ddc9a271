"""A column of times as numbers that keep their order."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timezone
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pgl_dist.data.notes import note
from pgl_dist.data.raw import compacted
from pgl_dist.data.tabular.numbers import NO_NUMBER, is_number, parse_number
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts, to_numbers

UNIX_TIME = re.compile(r"(9|1\d)\d{8}(\d{3})?")  # in seconds or milliseconds, since 1998
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_FIELDS = re.compile(r"(?<![\d:])(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})(?!\d)")
_CHINESE = re.compile(r"(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]")
_CLOCK = re.compile(
    r"(?:(?<=\d)[T:_]|(?<![\d+-]))(\d\d?):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?"
    r"(?:\s*([ap])\.?m\b\.?)?",
    re.I,
)
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.I)
_OTHER_ISO = re.compile(r"\d{4}-\d\d|\d{8}T\d{4}.*")
# JavaScript ends a time with GMT+0100 (its zone's name). dateutil would turn that sign round.
_ZONE_WORDS = re.compile(r"(GMT|UTC)(?=[-+]\d)|\s*[(\[][^()]*[)\]]$")
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2,
    "EEST": 3, "MSK": 3, "IST": 5.5, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10,
    "AEDT": 11, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8,
    "PDT": -7,
}  # fmt: skip
_FIRST_SHORT_YEAR = 1940  # 40 is 1940, and 39 is 2039
UNIX_SECONDS = (3e8, 4e9)  # from 1979 to 2096


class Times(NamedTuple):
    values: np.ndarray  # float64
    order: str | None  # dmy, mdy or ymd, if the dates needed one. Later files are read by it.


def read_times(column: pa.Array, where: str, date_order: str | None = None) -> Times:
    """From a dictionary. Numbers stay, and dates become seconds since 1970 in UTC."""
    column = compacted(column)
    codes = to_numbers(column.indices)
    values, order = _all_at_once(column.dictionary), date_order
    if values is None:
        cells = list(map(str, column.dictionary.to_pylist()))
        values, order = _one_by_one(cells, where, date_order)
        if np.isnan(values).any():
            row = int(np.isnan(values)[codes].argmax())
            raise _no_time(f"{where}, row {row + 1}", cells[int(codes[row])])
    return Times(_in_one_unit(values, where)[codes], order)


def parse_dates(cells: Sequence[str], where: str, date_order: str | None = None) -> Times:
    """Seconds since 1970 in UTC, and NaN for a blank."""
    values = _all_at_once(from_texts(cells))
    if values is not None:
        return Times(values, date_order)
    times = _one_by_one(cells, where, date_order)
    for place in np.flatnonzero(np.isnan(times.values)).tolist():
        if not _is_blank(cells[place]):
            raise _no_time(where, cells[place])
    return times


def are_dates(cells: Sequence[str]) -> bool:
    """Whether each of the first filled cells is a date, in whatever order, and there is one."""
    filled = [cell for cell in cells[:1000] if not _is_blank(cell)]
    return bool(filled) and all(map(is_date, filled))


def is_date(cell: str) -> bool:
    """With a year. 1.2.10 is taken for a version, since dates with points are padded."""
    if len(cell) > 80 or is_number(cell) or re.fullmatch(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?", cell):
        return False
    day = _split(cell)[0]
    return any(not math.isnan(_midnight(day, order)) for order in _ORDERS)


def _is_blank(cell: str) -> bool:
    return cell.strip().lower() in NO_NUMBER or cell == "NaT"


def _no_time(where: str, cell: str) -> UserError:
    return UserError(
        f"{where}: {cell!r:.60} is not a time. Write numbers, or dates with their year, such as "
        "2024-03-01, 1 March 2024 or 2024-03-01T12:30:00Z."
    )


def _all_at_once(values: pa.Array) -> np.ndarray | None:
    """None unless all are numbers, or all are ISO dates of one kind."""
    if pa.types.is_integer(values.type):
        return to_numbers(values).astype(np.float64)
    with suppress(pa.ArrowInvalid):
        times = np.asarray(values.cast(pa.float64()))
        return times if np.isfinite(times).all() else None
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return to_numbers(values.cast(pa.timestamp("ns", zone)).cast(pa.int64())) / 1e9
    return None


def _one_by_one(cells: Sequence[str], where: str, date_order: str | None) -> Times:
    """NaN for a cell that is no time. dateutil is slow, so it sees each day only once."""
    parts = {cell: _split(cell) for cell in cells if not is_number(cell)}
    order = _settle_order([day for day, _ in parts.values()], where, date_order)
    midnight = cache(lambda day: _midnight(day, order))
    has_dates = not all(map(_is_blank, parts))
    values = np.full(len(cells), np.nan)
    for place, cell in enumerate(cells):
        if cell in parts:
            day, seconds = parts[cell]
            values[place] = midnight(day) + seconds
            continue
        with suppress(ValueError):
            number = parse_number(cell, None)
            # Among dates, 2019 or 45000 would be taken for a moment of 1970.
            fits = UNIX_SECONDS[0] <= number <= UNIX_SECONDS[1] or not has_dates
            values[place] = number if fits and math.isfinite(number) else np.nan
    return Times(values, order)


def _split(cell: str) -> tuple[str, float]:
    """The text with its clock set to midnight, and the seconds that the clock showed."""
    text = _CHINESE.sub(r"\1-\2-\3 ", _ZONE_WORDS.sub("", cell.strip()))
    clock = _CLOCK.search(text)
    if not clock:
        return text, 0.0
    hour, minute, second, half = clock.groups()
    hours = int(hour)
    if hours > (12 if half else 24):
        return "", 0.0
    if half:
        hours = hours % 12 + 12 * (half.lower() == "p")
    seconds = 3600 * hours + 60 * int(minute) + float((second or "0").replace(",", "."))
    return f"{text[: clock.start()]} 00:00 {text[clock.end() :]}", seconds


def _settle_order(days: list[str], where: str, stated: str | None) -> str | None:
    """The one order that makes a date of each of those, like 3/4/2024, that need an order."""
    found = filter(None, map(_FIELDS.search, dict.fromkeys(days)))
    written = [fields for fields in found if len(fields[1]) <= 2]
    written = [fields for fields in written if any(_day(fields, order) for order in _ORDERS)]
    if not written:
        return stated
    orders = [stated] if stated else list(_ORDERS)
    for fields in written:
        fitting = [order for order in orders if _day(fields, order)]
        if not fitting:
            raise UserError(
                f"{where}: '{fields[0]}' does not have the {_ORDERS[orders[0]]}, as "
                f"{f'date_order={stated} says' if stated else 'other dates do'}. Write all dates "
                "in one order, and set date_order= to it."
            )
        orders = fitting
    if "ymd" in orders and len(orders) > 1:
        # 21/03/25 reads both ways, but days vary far more than years do.
        firsts = len({fields[1] for fields in written})
        lasts = len({fields[4] for fields in written})
        if firsts >= 3 * lasts:
            orders.remove("ymd")
        elif lasts >= 3 * firsts and lasts > 12 and "mdy" not in orders:
            orders = ["ymd"]
    for fields in written:
        if len({_day(fields, order) for order in orders}) > 1:
            keys = " or ".join(f"date_order={order} ({_ORDERS[order]})" for order in orders)
            raise UserError(
                f"{where}: no date shows the order of day, month and year in '{fields[0]}'. "
                f"Set {keys}."
            )
    return orders[0] if len(orders) == 1 else None


def _day(fields: re.Match[str], order: str) -> date | None:
    """None if there is no such day. A year of four digits in front needs no order."""
    order = "ymd" if len(fields[1]) == 4 else order
    part = dict(zip(order, fields.group(1, 3, 4), strict=True))
    if len(part["y"]) not in (2, 4) or len(part["d"]) > 2:
        return None
    year = int(part["y"]) if len(part["y"]) == 4 else _full_year(int(part["y"]))
    try:
        return date(year, int(part["m"]), int(part["d"]))
    except ValueError:
        return None


def _full_year(year: int) -> int:
    return _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100


def _midnight(text: str, order: str | None) -> float:
    """NaN if the text is no date. With no `order`, all that fit must give the same day."""
    if fields := _FIELDS.search(text):
        days = (_day(fields, one) for one in ([order] if order else _ORDERS))
        day = next(filter(None, days), None)
        if day is None:
            return math.nan
        text = text.replace(fields[0], day.isoformat())
    elif not (_MONTH.search(text) or _OTHER_ISO.fullmatch(text)):
        return math.nan
    from dateutil import parser  # ISO dates and numbers never need it

    try:
        moment = parser.parse(text, default=datetime(4, 1, 1), tzinfos=_zone_offset)
        if moment.year < 1000:  # the text has no year
            return math.nan
        if str(moment.year) not in text and not fields:  # dateutil's century moves with today
            moment = moment.replace(year=_full_year(moment.year))
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError, KeyError):
        return math.nan


def _zone_offset(name: str | None, seconds: int | None) -> int:
    if seconds is not None or name is None:
        return seconds or 0
    return int(3600 * _ZONE_HOURS[name])


def _in_one_unit(times: np.ndarray, where: str) -> np.ndarray:
    """Seconds since 1970, if some times count those and others milliseconds or finer units."""
    large = times >= UNIX_SECONDS[0]
    if not large.any() or times.max() < 50 * times[large].min():
        return times
    thousands = np.log10(times[large] / UNIX_SECONDS[0]) // 3
    seconds = times[large] / 1000**thousands
    if seconds.max() > UNIX_SECONDS[1]:  # a counter of some other kind
        return times
    note(f"{where}: the times since 1970 are in several units. All were turned into seconds.")
    times = times.copy()
    times[large] = seconds
    return times
