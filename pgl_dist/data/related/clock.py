"""Brings the times of related tables into one unit, and refuses those that cannot be compared."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from pgl_dist.data.related.cells import NULLS, Cells
from pgl_dist.data.related.columns import in_microseconds
from pgl_dist.data.tabular.times import UNIX_SECONDS
from pgl_dist.errors import UserError

_STAMP_YEARS = (1900, 2100)
_STAMP_DIGITS = (6, 8, 10, 12, 14)  # from 202403 to 20240301123000
_WIDEST_GAP = 3  # after a group of plain times, in lengths of that group


class Clock:
    """A column of numbers holds stamps such as 20240301, Unix times, or else a *counter*.

    A counter's unit is unknown, so beside one, no other column of numbers may be converted.
    """

    def __init__(self, date_order: str | None, dated: bool | None = None) -> None:
        """`dated` is what a stored run found."""
        self._date_order = date_order
        self._dates = "the run" if dated else None  # where each kind of time was seen
        self._counter = "the run" if dated is False else None
        self._unix = False  # in seconds, which need no converting

    @property
    def dated(self) -> bool:
        return not self._counter and bool(self._dates or self._unix)

    @property
    def has_counter(self) -> bool:
        return bool(self._counter)

    def read(self, cells: Cells, date_order: str | None = None) -> tuple[np.ndarray, str | None]:
        """float64 with NaN for a blank, and the order of day, month and year if one was needed."""
        cells = cells.without(NULLS)
        times, order = cells.times(self._date_order or date_order)
        is_known = cells.codes >= 0
        if not is_known.any():
            return times, order
        numbers = times[is_known]
        ticks = _unix_ticks(numbers)
        if cells.is_date or _spells_dates(cells):
            self._dates, times = cells.where, in_microseconds(times)
        elif self._counter:
            self._unix |= bool(ticks)
        elif (stamps := _stamp_seconds(numbers)) is not None:
            self._dates, times[is_known] = cells.where, stamps
        elif ticks == 1:
            self._unix, times = True, in_microseconds(times)
        elif ticks:
            self._dates, times = cells.where, in_microseconds(times / ticks)
        else:
            self._counter = cells.where
        if self._dates and self._counter:
            raise UserError(
                f"The times of {self._dates} read as dates, and those of {self._counter} are plain "
                "numbers, so they cannot be compared. Write all as dates, such as 2024-03-01."
            )
        return times, order

    def refuse_other_units(self, columns: Mapping[str, np.ndarray]) -> None:
        """Beside targets that count seconds, a table that counts days would lie wholly in their
        past. `columns` are named as in a message."""
        if not self._counter:
            return
        known = {name: times[np.isfinite(times)] for name, times in columns.items()}
        spans = sorted((each.min(), each.max(), name) for name, each in known.items() if len(each))
        for cut in range(1, len(spans)):
            _, end, earlier = max(spans[:cut], key=lambda span: span[1])
            start, _, later = spans[cut]
            length = end - spans[0][0]
            if not length:  # one moment shows no scale, but the later times do
                length = max(span[1] for span in spans) - start
            is_leap_to_unix = self._unix and end < UNIX_SECONDS[0] <= start / _WIDEST_GAP
            if is_leap_to_unix or start - end > _WIDEST_GAP * length:
                raise UserError(
                    f"The times of {earlier} end at {end:.15g}, and those of {later} begin at "
                    f"{start:.15g}, as if they had different units. Write all in one unit, or as "
                    "dates. If a table's rows have always been there, give it no time."
                )


def _spells_dates(cells: Cells) -> bool:
    try:
        cells.values.cast(pa.float64(), safe=False)
    except pa.ArrowException:
        return True
    return False


def _unix_ticks(numbers: np.ndarray) -> float | None:
    """In a second, if the numbers may be times since 1970."""
    usual, (first, last) = np.median(numbers), UNIX_SECONDS
    return next((ticks for ticks in (1, 1e3, 1e6, 1e9) if first <= usual / ticks <= last), None)


def _stamp_seconds(numbers: np.ndarray) -> np.ndarray | None:
    """Seconds since 1970, if each number spells a month, a day or a moment of a day."""
    digits = len(f"{numbers[0]:.0f}")
    if digits not in _STAMP_DIGITS:
        return None
    usual_year = np.median(numbers) // 10 ** (digits - 4)
    if not _STAMP_YEARS[0] <= usual_year <= _STAMP_YEARS[1] or (numbers % 1).any():
        return None
    stamps = numbers.astype(np.int64) * 10 ** (14 - digits)
    year = stamps // 10**10
    month, day, hour, minute, second = (stamps // 100**place % 100 for place in range(4, -1, -1))
    day += digits == 6
    fits = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    if not np.all(fits & (hour < 24) & (minute < 60) & (second < 60)):
        return None
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    month_starts = months.astype("datetime64[s]").astype(np.float64)
    return np.asarray(month_starts + 86400 * (day - 1) + 3600 * hour + 60 * minute + second)
