"""Reads the keys that give a size."""

import re

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(%|(?:[kmgt]i?)?b?)", re.IGNORECASE)


def rows_in(size: str | int | float, num_rows: int, row_bytes: int) -> int:
    """How many of `num_rows` rows a size holds: `512MB`, `20%`, a share as 0.2, or whole bytes."""
    text = f"{100 * size:f}%" if isinstance(size, float) else str(size)
    match = _SIZE.fullmatch(text.strip())
    if not match or (match[2] == "%" and float(match[1]) > 100):
        raise ValueError("it should be auto, a size such as 512MB, or a share such as 20% or 0.2")
    number, unit = min(float(match[1]), 2.0**63), match[2].lower()
    if unit == "%":
        return int(number * num_rows / 100)
    return min(num_rows, bytes_in(text) // row_bytes)


def bytes_in(size: str | int) -> int:
    """Of a size such as `512MB`, or of whole bytes. Units go by 1,024."""
    match = _SIZE.fullmatch(str(size).strip())
    if not match or match[2] == "%":
        raise ValueError("it should be a size such as 700MB or 16GB")
    power = "bkmgt".index(match[2][:1].lower() or "b")
    return int(min(float(match[1]), 2.0**63) * 1024**power)


def checked_memory(value: object) -> object:
    """A validator of the key `memory`."""
    if value is not None and (not isinstance(value, str | int) or bytes_in(value) < 2**20):
        raise ValueError("it should be a size with its unit, such as 700MB or 16GB")
    return value
