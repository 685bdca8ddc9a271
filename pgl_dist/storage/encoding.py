"""Which encoding a text file is in: UTF-8, UTF-16, UTF-32 or Windows-1252.

Other code pages are never guessed, since a wrong guess would change the user's ids.
"""

import codecs
import math
import re

_WIDE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Words of other scripts are runs of high bytes. The five listed bytes are unused in Windows-1252.
_MAY_BE_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]")


def is_ascii_text(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data


def encoding_of(data: bytes, stated: str | None = None) -> str | None:
    """Python's name for the encoding of `data`, or None if it is in none of the known ones.

    `data` must not end inside a character. A byte order mark comes before the `stated` encoding.
    """
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        from charset_normalizer import from_bytes

        # Ids are not prose, so no amount of odd characters rules a candidate out.
        matches = from_bytes(
            data, cp_isolation=_WIDE, threshold=math.inf, language_threshold=math.inf
        )
        match = matches.best()
        return match.encoding if match and (match.bom or not stated) else stated
    if stated or _is_mostly_utf8(data):
        return stated or "utf-8"
    return "cp1252" if _is_western(data) else None


def _is_mostly_utf8(data: bytes) -> bool:
    """A few stray bytes do not count, so that they are refused with their line."""
    text = data.decode(errors="ignore")
    stray = len(data) - len(text.encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return not stray or stray < beyond_ascii


def _is_western(data: bytes) -> bool:
    """Lone accents need no detector, which would take a column of `5µm` for Chinese."""
    from chardetng_py import detect

    # A web domain is how chardetng is told to expect Western European text.
    return not _MAY_BE_ANOTHER_SCRIPT.search(data) or detect(data, tld=b"fr") == "windows-1252"
