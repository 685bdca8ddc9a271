"""Which encoding a text file is in."""


def is_ascii_text(data: bytes) -> bool:
    """Such bytes read alike in UTF-8 and in every code page, and so settle nothing."""
    return data.isascii() and b"\0" not in data


def encoding_of(data: bytes) -> str:
    from chardet import EncodingEra, detect  # slow to import, and ASCII never needs it

    era = EncodingEra.MODERN_WEB
    found = detect(data, encoding_era=era, max_bytes=len(data), prefer_superset=True)
    return found["encoding"] or "utf-8"
