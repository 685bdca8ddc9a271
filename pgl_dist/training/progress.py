"""Shows a run's progress: a bar on a terminal, and otherwise a line every few seconds."""

import logging
import math
import sys
import time
from typing import Any

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 3.0
_NOT_SHOWN = {"kind", "step", "epoch", "samples", "seconds"}


class Progress:
    def __init__(self, epochs: int, steps_per_epoch: int, unit: str) -> None:
        self._epochs, self._steps, self._unit = epochs, epochs * steps_per_epoch, unit
        self._last_line = {"step": time.monotonic()}  # by kind of record
        self._bar: Any = None
        if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(elapsed_when_finished=True),
                progress.TextColumn("{task.description}"),
                console=console.Console(stderr=True),
            )
            self._task = self._bar.add_task("", total=self._steps)
            self._bar.start()

    def advance(self, step: int) -> None:
        if self._bar:
            self._bar.update(self._task, completed=step)

    def show(self, record: dict[str, Any]) -> None:
        """`record` is a line of metrics.jsonl."""
        head = f"epoch {record['epoch']}/{self._epochs}"
        if self._bar and record["kind"] != "eval":
            rate = f"{record['samples_per_second']:,.0f} {self._unit}/s"
            self._bar.update(self._task, description=f"{head}  loss {record['loss']:.4f}  {rate}")
        kind, now = record["kind"], time.monotonic()
        waited = now - self._last_line.get(kind, -math.inf) >= _SECONDS_BETWEEN_LINES
        if kind == "step":  # only while no epoch has ended for a while
            waited = now - max(self._last_line.values()) >= 2 * _SECONDS_BETWEEN_LINES
        last = kind != "step" and record["step"] == self._steps
        if last or (waited and (kind == "eval" or not self._bar)):
            self._last_line[kind] = now
            log.info("%s  %s", head, "  ".join(self._fields(record)))

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _fields(self, record: dict[str, Any]) -> list[str]:
        fields = []
        for name, value in record.items():
            if name == "samples_per_second":
                fields.append(f"{value:,.0f} {self._unit}/s")
            elif name == "phase_seconds" and value:
                fields.append(f"({', '.join(f'{k} {v:.2f}s' for k, v in value.items())})")
            elif name == "metric":
                fields.append(f"{value}:")
            elif name not in _NOT_SHOWN and isinstance(value, int | float):
                fields.append(
                    f"{name} {value:,}" if isinstance(value, int) else f"{name} {value:.4f}"
                )
        return fields
