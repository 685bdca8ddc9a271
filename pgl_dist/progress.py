"""Long pieces of work outside the training steps: they show that they are alive, and how far."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5.0
# Ctrl-C and SIGTERM that have arrived, while the training loop waits for a moment to save.
deferred_signals: list[int] = []

Item = TypeVar("Item")


class Phase:
    def __init__(self, name: str, total: int) -> None:
        self.name, self._total, self._done = name, total, 0
        self._began = time.monotonic()

    def advance(self, count: int = 1) -> None:
        self._done += count

    def counting(
        self, items: Iterable[Item], size: Callable[[Item], int] = lambda _: 1
    ) -> Iterator[Item]:
        """The same items. Each counts as done when the next is asked for."""
        for item in items:
            yield item
            self.advance(size(item))

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def cancelled(self) -> bool:
        """Whether the job is about to stop. Work that can be done again should return at once."""
        return bool(deferred_signals)

    def __str__(self) -> str:
        share = f"{min(self._done / self._total, 1):.0%} after " if self._total else ""
        return f"{self.name}: {share}{self.seconds:.0f} s"


_open_phases: list[Phase] = []


@contextmanager
def phase(name: str, total: int = 0) -> Iterator[Phase]:
    """Logs a line every few seconds, so a short phase logs none.

    Of the phases that have lasted that long, the innermost speaks. With a `total`, the line gives
    the share of it that was passed to `advance`.
    """
    this, ended = Phase(name, total), threading.Event()

    def speak() -> None:
        while not ended.wait(SECONDS_BETWEEN_LINES):
            if [one for one in _open_phases if one.seconds >= SECONDS_BETWEEN_LINES][-1:] == [this]:
                log.info("%s", this)

    _open_phases.append(this)
    try:
        if log.isEnabledFor(logging.INFO):
            threading.Thread(target=speak, daemon=True).start()
        yield this
    finally:
        ended.set()
        _open_phases.remove(this)
