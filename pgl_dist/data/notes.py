"""What a load detected, merged and dropped. Notes are logged, and kept with a cached graph."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

Note = tuple[int, str]  # a logging level and a sentence
_taken: ContextVar[list[Note] | None] = ContextVar("notes", default=None)


def note(text: str, level: int = logging.INFO) -> None:
    log.log(level, "%s", text)
    if (taken := _taken.get()) is not None:
        taken.append((level, text))


def warn(text: str) -> None:
    note(text, logging.WARNING)


def warn_of_lookalikes(names: Iterable[str], kind: str, where: str) -> None:
    """Names that differ only in case, Unicode form or a final stop are often one, mistyped."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip(". "), name)
        if first != name:
            warn(f"{where}: {first!a} and {name!a} look alike, but are two {kind}.")
            return


@contextmanager
def taking_notes() -> Iterator[list[Note]]:
    taken: list[Note] = []
    token = _taken.set(taken)
    try:
        yield taken
    finally:
        _taken.reset(token)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
