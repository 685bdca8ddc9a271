"""Which encoding a text file is in."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# Ids are not prose. Among all code pages, the detector often takes `Muñoz` for `Muńoz` and valid
# UTF-8 for something else. So it chooses among these, and UTF-8 wins if it gives text.
# It is offered two other scripts only so that their text is not taken for Windows-1252.
_OTHER_SCRIPTS = ["cp1251", "gb18030"]
_NARROW = ["utf_8", "cp1252", *_OTHER_SCRIPTS]
_WIDE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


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
    # No mess is too much, and no language counts, so that the detector tries every candidate.
    matches = from_bytes(
        data,
        cp_isolation=_WIDE if wide else _NARROW,
        threshold=math.inf,
        language_threshold=math.inf,
    )
    match = matches.best() if wide else min(matches, key=_rank, default=None)
    if stated and not (match and match.bom):
        return stated
    if match is None:
        return None
    if match.encoding == "utf_8":
        return "utf-8-sig"
    return next((name for name in match.could_be_from_charset if name not in _OTHER_SCRIPTS), None)


def _rank(match: "CharsetMatch") -> tuple[bool, float, bool]:
    """One match stands for all the encodings that give the same text."""
    return match.encoding != "utf_8", match.chaos, "cp1252" not in match.could_be_from_charset
