"""Step, log, evaluate, checkpoint: the one loop of all trainers."""

import math
import signal
import time
from contextlib import closing, nullcontext
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from pgl_dist.devices.host import peak_rss_mb
from pgl_dist.devices.paddle_runtime import peak_device_mb
from pgl_dist.distributed.group import Group
from pgl_dist.errors import Stopped, UserError
from pgl_dist.runs.checkpoints import Checkpoint, Checkpoints
from pgl_dist.runs.folder import RunFolder
from pgl_dist.storage.atomic import remove, replacing, write_json
from pgl_dist.storage.chunks import RowArray, chunks
from pgl_dist.training.history import History, Tally
from pgl_dist.training.profiling import profiled
from pgl_dist.training.progress import Progress
from pgl_dist.training.signals import deferred_signals
from pgl_dist.training.trainer import StepReport, Trainer


class Loop:
    def __init__(self, trainer: Trainer, group: Group, folder: RunFolder) -> None:
        self._trainer, self._group, self._folder = trainer, group, folder
        self._config = trainer.config
        self._checkpoints = Checkpoints(folder.path / "checkpoint", group)
        self._history = History()
        self._whole = Tally()  # since this process began
        self._last: Checkpoint | None = None
        self._saved_at = time.monotonic()

    def resume(self) -> int:
        """Takes up the newest checkpoint, if there is one, and returns its step."""
        self._last = self._checkpoints.newest()
        if self._last:
            self._trainer.load_state_dict(self._last)
            self._history = History.from_json(self._last.progress)
        return self._history.step

    def run(self) -> None:
        self._group.on_first(lambda: self._folder.cut_metrics(self._history.metrics_size))
        trainer = self._trainer
        progress = Progress(self._config.epoch, trainer.steps_per_epoch, trainer.sample_unit)
        with deferred_signals() as signals:
            with closing(progress):
                self._train(progress, signals)
            self._finish()

    def _train(self, progress: Progress, signals: list[int]) -> None:
        self._saved_at = time.monotonic()
        profile = profiled(self._folder.path / "profile", self._group)
        with (
            profile if self._config.profile else nullcontext(lambda steps: None) as stepped,
            closing(self._trainer.train(self._history.step)) as reports,
        ):
            began = time.perf_counter()
            for own in reports:
                report, stop, save = self._agree(own, signals)
                self._record(report, time.perf_counter() - began, progress)
                stepped(own.steps)
                if save or stop:
                    self._save()
                if stop:
                    raise Stopped(
                        stop,
                        f"Stopped by {signal.Signals(stop).name} at step {self._history.step}, "
                        f"which is saved. Continue with: output={self._folder.path} resume=true",
                    )
                began = time.perf_counter()

    def _agree(self, own: StepReport, signals: list[int]) -> tuple[StepReport, int, bool]:
        """Sums a report over the ranks, and lets any of them call for a stop or a checkpoint."""
        due = time.monotonic() - self._saved_at >= self._config.checkpoint_seconds
        calls = [signal.SIGINT in signals, signal.SIGTERM in signals, due]
        sums = np.hstack([calls, *own.ratios.values(), *own.counts.values()]).astype(np.float64)
        self._group.all_reduce(sums)
        sums[: len(calls)] *= own.can_save
        interrupt, terminate, save, *rest = sums.tolist()
        values = iter(rest)
        ratios = {name: (next(values), next(values)) for name in own.ratios}
        report = replace(own, ratios=ratios, counts=dict(zip(own.counts, values, strict=True)))
        stop = signal.SIGINT if interrupt else signal.SIGTERM if terminate else 0
        return report, stop, bool(save)

    def _record(self, report: StepReport, seconds: float, progress: Progress) -> None:
        history, config = self._history, self._config
        history.step += report.steps
        if not math.isfinite(report.ratios["loss"][0]):
            kept = f" The last good checkpoint is {self._last.path}." if self._last else ""
            raise UserError(
                f"The loss is not finite at step {history.step}. Lower learning_rate, which is "
                f"{config.learning_rate}.{kept}"
            )
        for tally in (history.since_log, history.this_epoch, self._whole):
            tally.add(report, seconds)
        progress.advance(history.step)
        if history.step % config.log_every == 0:
            self._log("step", history.since_log.summary(), progress)
            history.since_log = Tally()
        if history.step % self._trainer.steps_per_epoch:
            return
        summary, history.this_epoch = history.this_epoch.summary(), Tally()
        history.loss.append(summary["loss"])
        history.epoch_seconds.append(summary["seconds"])
        self._log("epoch", {**summary, "peak_rss_mb": round(peak_rss_mb())}, progress)
        epoch = len(history.loss)
        every = config.epoch if config.eval_every is None else config.eval_every
        if every and (epoch % every == 0 or epoch == config.epoch):
            if scores := self._trainer.evaluate():
                self._log("eval", scores, progress)
            self._group.wait()

    def _log(self, kind: str, values: dict[str, Any], progress: Progress) -> None:
        if self._group.rank == 0:
            step = self._history.step
            epoch = -(-step // self._trainer.steps_per_epoch)
            record = {"kind": kind, "step": step, "epoch": epoch, **values}
            self._folder.log_metrics(record)
            progress.show(record)

    def _save(self) -> Checkpoint:
        if self._last is None or self._last.progress["step"] != self._history.step:
            tensors = self._trainer.state_dict()
            if not all(self._group.gather_json(all(map(_is_finite, tensors.values())))):
                raise UserError(
                    f"The model is not finite at step {self._history.step}, and was not saved. "
                    f"Lower learning_rate, which is {self._config.learning_rate}."
                )
            if self._group.rank == 0:
                self._history.metrics_size = self._folder.metrics_size()
            self._last = self._checkpoints.save(self._history.step, tensors, asdict(self._history))
        self._saved_at = time.monotonic()
        return self._last

    def _finish(self) -> None:
        last = self._save()
        persistables = self._trainer.persistables()
        metrics = self._trainer.finish(self._folder, last)
        by_rank = self._group.gather_json(
            {
                "peak_rss_mb": round(peak_rss_mb(), 1),
                "peak_device_mb": round(peak_device_mb(self._group.device), 1),
                "bytes_sent": self._group.bytes_sent,
                "phase_seconds": {k: round(v, 4) for k, v in self._whole.phases.items()},
            }
        )

        def commit() -> None:
            remove(self._folder.path / "model")
            with replacing(self._folder.path / "model") as draft:
                draft.mkdir()
                last.link(persistables, draft)
            result = {
                "world_size": self._group.size,
                "engine": self._trainer.engine,
                "device": self._group.device,
                "loss": self._history.loss,
                "epoch_seconds": self._history.epoch_seconds,
                **{name: [rank[name] for rank in by_rank] for name in by_rank[0]},
                "metrics": metrics,
            }
            write_json(self._folder.path / "result.json", result)
            self._checkpoints.keep_newest(1)

        self._group.on_first(commit)


def _is_finite(array: RowArray) -> bool:
    return all(np.isfinite(chunk).all() for chunk in chunks(array))
