"""Hands each record of a run to metrics.jsonl, the log, TensorBoard and the user's callback."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import JobError, UserError
from pgl_dist.progress import Phase
from pgl_dist.runs.contents import CURVES, CURVES_SUFFIX
from pgl_dist.runs.folder import RunFolder
from pgl_dist.training.trainer import Trainer

log = logging.getLogger(__name__)

Callback = Callable[[dict[str, Any]], object]

_SECONDS_BETWEEN_SCORES = 3.0
_NOT_SHOWN = {"kind", "step", "epoch", "samples", "seconds"}


class Recorder:
    """Rank 0 records. Every rank learns what its callback answered."""

    def __init__(
        self, trainer: Trainer, group: Group, folder: RunFolder, callback: Callback | None
    ) -> None:
        self._group = group
        self._folder = folder
        self._callback = callback
        self._epochs = trainer.config.epoch
        self._unit = trainer.sample_unit
        self._steps_per_epoch = trainer.steps_per_epoch
        self._has_callback = group.gather_json(callback is not None)[0]
        self.stop_asked = False
        self.callback_error: Exception | None = None
        draws = trainer.config.tensorboard and group.rank == 0
        self._curves = Curves(folder, folder.records()) if draws else None
        self.training: Phase | None = None  # shows the latest loss, while steps are taken
        self._logged_at: dict[str, float] = {}  # by kind of record

    def record(self, kind: str, step: int, values: dict[str, Any]) -> None:
        epoch = -(-step // self._steps_per_epoch)
        record = {"kind": kind, "step": step, "epoch": epoch, **values}
        if self._group.rank == 0:
            self._folder.log_metrics(record)
            self._show(record)
            if self._curves:
                self._curves.add(record)
        if self._has_callback and self.callback_error is None:
            stop, error = self._group.on_first(lambda: self._call(record))
            self.stop_asked |= stop
            if error and self._group.rank:
                self.callback_error = JobError(f"The callback on rank 0 raised {error}")

    def close(self) -> None:
        if self._curves:
            self._curves.close()

    def _show(self, record: dict[str, Any]) -> None:
        """Logs the first epoch and the last, and the scores every few seconds."""
        kind = record["kind"]
        head = f"epoch {record['epoch']}/{self._epochs}"
        if self.training and kind != "eval":
            rate = f"{record['samples_per_second']:,.0f} {self._unit}/s"
            self.training.detail = f"{head}  loss {record['loss']:.4f}  {rate}"
        if kind == "step":
            return
        now = time.monotonic()
        is_first = kind not in self._logged_at
        is_last = record["step"] == self._epochs * self._steps_per_epoch
        waited = now - self._logged_at.get(kind, -math.inf) >= _SECONDS_BETWEEN_SCORES
        if is_first or is_last or (kind == "eval" and waited):
            self._logged_at[kind] = now
            log.info("%s  %s", head, "  ".join(self._fields(record)))

    def _fields(self, record: dict[str, Any]) -> Iterator[str]:
        for name, value in record.items():
            if name == "samples_per_second":
                yield f"{value:,.0f} {self._unit}/s"
            elif name == "phase_seconds" and value:
                yield f"({', '.join(f'{part} {seconds:.2f}s' for part, seconds in value.items())})"
            elif name == "metric":
                yield f"{value}:"
            elif name not in _NOT_SHOWN and isinstance(value, int):
                yield f"{name} {value:,}"
            elif name not in _NOT_SHOWN and isinstance(value, float):
                yield f"{name} {value:.4f}"

    def _call(self, record: dict[str, Any]) -> tuple[bool, str | None]:
        try:
            answer = self._callback and self._callback(copy.deepcopy(record))
        except Exception as error:
            self.callback_error = error
            return False, f"{type(error).__name__}: {error}"
        # Only a bool stops the job: `lambda record: file.write(...)` returns a count.
        return isinstance(answer, bool | np.bool_) and bool(answer), None


def require_tensorboard() -> None:
    if find_spec("tensorboardX") is None:
        raise UserError(
            "tensorboard=true needs tensorboardX. Run: pip install 'pgl-dist[tensorboard]'"
        )


class Curves:
    """Each number of a record is the scalar KIND/NAME, such as epoch/loss, by the step."""

    def __init__(self, folder: RunFolder, earlier: Iterable[dict[str, Any]]) -> None:
        """The curves begin anew from `earlier`, so that steps taken twice are drawn once."""
        from tensorboardX import SummaryWriter

        folder.remove_curves()
        self._writer = SummaryWriter(
            str(folder.path / CURVES), flush_secs=5, filename_suffix=CURVES_SUFFIX
        )
        for record in earlier:
            self.add(record)

    def add(self, record: dict[str, Any]) -> None:
        for name, value in record.items():
            named = {f"{name}/{k}": v for k, v in value.items()} if isinstance(value, dict) else {}
            for tag, number in (named or {name: value}).items():
                if isinstance(number, int | float) and tag not in ("step", "epoch"):
                    self._writer.add_scalar(f"{record['kind']}/{tag}", number, record["step"])

    def close(self) -> None:
        self._writer.close()
