"""Hands each record of a run to metrics.jsonl, the log, TensorBoard and the user's callback."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import JobError
from pgl_dist.runs.folder import RunFolder
from pgl_dist.training.curves import Curves
from pgl_dist.training.progress import Progress
from pgl_dist.training.trainer import Trainer

Callback = Callable[[dict[str, Any]], object]


class Recorder:
    """Rank 0 records. Every rank learns what its callback answered."""

    def __init__(
        self, trainer: Trainer, group: Group, folder: RunFolder, callback: Callback | None
    ) -> None:
        self._group, self._folder, self._callback = group, folder, callback
        self._steps_per_epoch = trainer.steps_per_epoch
        self._has_callback = group.gather_json(callback is not None)[0]
        self.stop_asked = False
        self.callback_error: Exception | None = None
        draws = trainer.config.tensorboard and group.rank == 0
        self._curves = Curves(folder, folder.records()) if draws else None
        self.progress = Progress(trainer.config.epoch, trainer.steps_per_epoch, trainer.sample_unit)

    def record(self, kind: str, step: int, values: dict[str, Any]) -> None:
        epoch = -(-step // self._steps_per_epoch)
        record = {"kind": kind, "step": step, "epoch": epoch, **values}
        if self._group.rank == 0:
            self._folder.log_metrics(record)
            self.progress.show(record)
            if self._curves:
                self._curves.add(record)
        if self._has_callback and self.callback_error is None:
            stop, error = self._group.on_first(lambda: self._call(record))
            self.stop_asked |= stop
            if error and self._group.rank:
                self.callback_error = JobError(f"The callback on rank 0 raised {error}")

    def close(self) -> None:
        self.progress.close()
        if self._curves:
            self._curves.close()

    def _call(self, record: dict[str, Any]) -> tuple[bool, str | None]:
        try:
            answer = self._callback and self._callback(copy.deepcopy(record))
        except Exception as error:
            self.callback_error = error
            return False, f"{type(error).__name__}: {error}"
        # Only a bool stops the job: `lambda record: file.write(...)` returns a count.
        return isinstance(answer, bool | np.bool_) and bool(answer), None
