"""Shows a download: a bar on a terminal, and otherwise a line every few seconds."""

import logging
import sys
import time
from typing import Any

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5.0


class DownloadProgress:
    """The part of tqdm's interface that pooch calls. pooch sets `total`, to 0 if it is unknown."""

    def __init__(self, name: str) -> None:
        self.total = 0
        self._name, self._done, self._last_line = name, 0, time.monotonic()
        self._bar: Any = None
        if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn(name),
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TransferSpeedColumn(),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
            )
            self._task = self._bar.add_task("", total=None)
            self._bar.start()

    def update(self, count: int) -> None:
        # pooch counts the last piece as a full one.
        self._done = min(self._done + count, self.total or sys.maxsize)
        if self._bar:
            self._bar.update(self._task, completed=self._done, total=self.total or None)
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            of = f" of {self.total / 1e6:,.0f}" if self.total else ""
            log.info("%s: %s%s MB", self._name, f"{self._done / 1e6:,.0f}", of)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
