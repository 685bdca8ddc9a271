"""Which encoding a text file is in."""

import math

# Ids are not prose. Among all code pages, the detector often takes `Muñoz` for `Muńoz` and valid
# UTF-8 for something else. So it chooses among these, and UTF-8 wins if it gives text.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Read as Windows-1252, text in another script is messier than this by charset-normalizer's measure.
_MOST_MESS = 0.8


def is_ascii_text(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data


def encoding_of(data: bytes, stated: str | None = None) -> str | None:
    """Python's name for the encoding of `data`, or None if it is in none of the known ones.

    `data` must not end inside a character. A byte order mark comes before the `stated` encoding.
    """
    if is_ascii_text(data):  # which spares the import
        return stated or "utf-8"
    from charset_normalizer import from_bytes

    wide = b"\0" in data
    matches = from_bytes(data, cp_isolation=_WIDE if wide else _NARROW, threshold=math.inf)
    match = min(matches, key=lambda match: wide or match.encoding != "utf_8", default=None)
    if stated and not (match and match.bom):
        return stated
    if match is None or (match.encoding == "cp1252" and match.chaos > _MOST_MESS):
        return None
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding
