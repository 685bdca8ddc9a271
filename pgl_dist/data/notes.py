"""What a load detected, merged and dropped. Notes are logged, and kept with a cached graph."""

import logging
from collections.abc import Iterator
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
