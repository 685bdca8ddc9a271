"""A column of times as numbers that keep their order."""

import math
import re
from contextlib import suppress
from datetime import datetime, timezone

import numpy as np
import pyarrow as pa

from pgl_dist.data.raw import compacted
from pgl_dist.data.tabular.numbers import parse_number
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import to_numbers

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?)(:.*))?")


def parse_times(column: pa.Array, where: str) -> np.ndarray:
    """float64, from a dictionary. Numbers stay, and dates become seconds since 1970 in UTC."""
    column = compacted(column)
    codes = to_numbers(column.indices)
    if (times := _all_at_once(column.dictionary)) is not None:
        return times[codes]
    times = np.empty(len(column.dictionary))
    for code, text in enumerate(map(str, column.dictionary.to_pylist())):
        try:
            times[code] = _seconds(text)
        except ValueError:
            raise UserError(
                f"{where}, row {int((codes == code).argmax()) + 1}: {text!r:.60} is not a time. "
                "Write a number, or a date with the year first, such as 2024-03-01 or "
                "2024-03-01T12:30:00Z."
            ) from None
    return times[codes]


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


def _seconds(text: str) -> float:
    if not (date := _YEAR_FIRST.fullmatch(text.strip())):
        if not math.isfinite(number := parse_number(text, None)):
            raise ValueError(text)
        return number
    year, month, day, hour, rest = date.groups()
    rest = re.sub(r" ?(Z|UTC|GMT)$", "+00:00", rest or ":00")
    moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour or '':0>2}{rest}")
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
