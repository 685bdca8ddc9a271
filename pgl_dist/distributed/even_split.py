"""How items are divided among ranks."""


def even_slice(count: int, part: int, parts: int) -> slice:
    """One of `parts` runs that cover `count` items. Their sizes differ by one at most."""
    return slice(count * part // parts, count * (part + 1) // parts)
