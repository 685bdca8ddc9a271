"""Reads the `cache` key."""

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
    return min(num_rows, int(number * 1024 ** "bkmgt".index(unit[:1] or "b")) // row_bytes)
