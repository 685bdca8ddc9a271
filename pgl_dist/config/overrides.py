"""The `key=value` words of a command line."""

from collections.abc import Collection, Iterable
from typing import Any

from pgl_dist.config.families import is_text_key
from pgl_dist.config.yaml_text import parse_yaml
from pgl_dist.errors import UserError


def parse_overrides(words: Iterable[str], texts: Collection[str] | None = None) -> dict[str, Any]:
    """`key=value` words, each value read as YAML unless its key is one of `texts`.

    By default those are the keys that the trainers declare as text.
    """
    values: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or not name:
            raise UserError(
                f"'{word}' is not of the form key=value, as in dataset=edges.csv. Put no spaces "
                "around '=' or in a value, or quote the whole word."
            )
        if name in values:
            raise UserError(f"The key '{name}' is given twice on the command line. Remove one.")
        # A folder may be called 2024 or `on`.
        takes_text = is_text_key(name) if texts is None else name in texts
        is_text = takes_text and text not in ("", "null") and text[0] not in "[{'\""
        values[name] = text if is_text else parse_yaml(text, word)
    return values
