"""The one display of long work: a bar on a terminal, and otherwise a line every few seconds."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BEFORE_A_BAR = 0.5
_SECONDS_BETWEEN_DRAWS = 0.1
# Ctrl-C and SIGTERM that have arrived, while the training loop waits for a moment to save.
deferred_signals: list[int] = []

Item = TypeVar("Item")


class Phase:
    """A piece of work. `total` may be set once it is known, and `detail` at any time."""

    def __init__(self, name: str, total: int) -> None:
        self.name = name
        self.total = total  # 0 if unknown
        self.done = 0
        self.detail = ""
        self._began = time.monotonic()

    def advance(self, count: int = 1) -> None:
        self.done += count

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
        share = f"{min(self.done / self.total, 1):.0%} after " if self.total else ""
        return f"{self.name}: {share}{self.seconds:.0f} s  {self.detail}".rstrip()


_open_phases: list[Phase] = []


@contextmanager
def phase(name: str, total: int = 0) -> Iterator[Phase]:
    """Shows how far the work is, by what was passed to `advance`. Short work shows nothing."""
    this = Phase(name, total)
    ended = threading.Event()
    display = None
    _open_phases.append(this)
    try:
        if log.isEnabledFor(logging.INFO):
            show = _draw_bar if sys.stderr.isatty() else _log_lines
            display = threading.Thread(target=show, args=(this, ended), daemon=True)
            display.start()
        yield this
    finally:
        ended.set()
        if display:
            display.join()
        _open_phases.remove(this)
        log.debug("%s took %.3f s", name, this.seconds)


def _has_the_floor(this: Phase, seconds: float) -> bool:
    """Of the phases that have lasted that long, the innermost is shown."""
    lasting = [one for one in _open_phases if one.seconds >= seconds]
    return bool(lasting) and lasting[-1] is this


def _log_lines(this: Phase, ended: threading.Event) -> None:
    while not ended.wait(SECONDS_BETWEEN_LINES):
        if _has_the_floor(this, SECONDS_BETWEEN_LINES):
            log.info("%s", this)


_terminal = threading.Lock()  # held by the thread whose bar is drawn


def _draw_bar(this: Phase, ended: threading.Event) -> None:
    def is_shown() -> bool:
        return not ended.is_set() and _has_the_floor(this, _SECONDS_BEFORE_A_BAR)

    while not ended.wait(_SECONDS_BETWEEN_DRAWS):
        if not is_shown():
            continue
        from rich import console, progress

        bar = progress.Progress(
            progress.TextColumn(this.name, markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        task = bar.add_task("", total=None, completed=this.done)
        with _terminal, bar:
            while is_shown():
                bar.update(
                    task, total=this.total or None, completed=this.done, description=this.detail
                )
                ended.wait(_SECONDS_BETWEEN_DRAWS)
