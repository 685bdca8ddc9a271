"""Step, log, evaluate, checkpoint: the one loop of all trainers."""

import logging
import math
import signal
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict
from typing import Any, NoReturn

import numpy as np

from pgl_dist.devices.host import peak_rss_mb
from pgl_dist.devices.paddle_runtime import peak_device_mb
from pgl_dist.distributed.group import Group
from pgl_dist.errors import Stopped, UserError
from pgl_dist.progress import phase
from pgl_dist.runs.checkpoints import Checkpoint, Checkpoints
from pgl_dist.runs.folder import RunFolder
from pgl_dist.training.history import History, Tally
from pgl_dist.training.outcome import refuse_failed_training, refuse_failed_vectors
from pgl_dist.training.profiling import profiled
from pgl_dist.training.recorder import Callback, Recorder
from pgl_dist.training.signals import Signals, catch_signals
from pgl_dist.training.trainer import StepReport, Trainer

log = logging.getLogger(__name__)

_MOST_WAITING = 64  # reports, so that the log never falls far behind


class Loop:
    _recorder: Recorder  # these two exist while `run` does
    _signals: Signals

    def __init__(
        self, trainer: Trainer, group: Group, folder: RunFolder, warnings: Sequence[str] = ()
    ) -> None:
        """`warnings` may grow until the run is finished, which then stores them."""
        self._trainer = trainer
        self._group = group
        self._folder = folder
        self._warnings = warnings
        self._config = trainer.config
        self._checkpoints = Checkpoints(
            folder.path / "checkpoint",
            group,
            self._config.threads or 1,
            trainer.checkpoints_at_once,
        )
        self._history = History()
        self._whole = Tally()  # since this process began
        self._last: Checkpoint | None = None
        self._changed = True  # since the last checkpoint
        self._saved_at = time.monotonic()

    def resume(self) -> int:
        """Takes up the newest checkpoint, if there is one, and returns its step."""
        with phase("Reading the checkpoint"):
            self._last = self._checkpoints.newest()
            if self._last:
                self._trainer.load_state_dict(self._last)
                self._history, self._changed = History.from_json(self._last.progress), False
        return self._history.step

    def run(self, callback: Callback | None = None, *, save_first: bool = False) -> None:
        self._group.on_first(lambda: self._folder.cut_metrics(self._history.metrics_size))
        self._recorder = Recorder(self._trainer, self._group, self._folder, callback)
        with closing(self._recorder), catch_signals() as self._signals, closing(self._signals):
            if save_first:
                self._save()
            self._between_steps()
            if not self._is_over:
                self._train()
            self._save()
            self._signals.stop_deferring(self._stopped)
            self._finish()

    @property
    def _is_over(self) -> bool:
        steps = self._config.epoch * self._trainer.steps_per_epoch
        return self._history.ended_early or self._history.step >= steps

    @property
    def _evaluation_is_due(self) -> bool:
        step, every = self._history.step, self._config.eval_every
        if every == 0 or step == self._history.evaluated_step:
            return False
        return self._is_over or bool(every and step % (every * self._trainer.steps_per_epoch) == 0)

    def _train(self) -> None:
        self._saved_at = time.monotonic()
        profile = profiled(self._folder.path / "profile", self._group)
        with (
            profile if self._config.profile else nullcontext(lambda steps: None) as stepped,
            closing(self._trainer.train(self._history.step)) as reports,
            phase("Training", self._config.epoch * self._trainer.steps_per_epoch) as training,
        ):
            self._recorder.training = training
            training.advance(self._history.step)
            began = time.perf_counter()
            waiting: list[tuple[StepReport, float]] = []  # with their seconds
            for own in reports:
                ended = time.perf_counter()
                waiting.append((own, ended - began))
                began = ended
                stepped(own.steps)
                training.advance(own.steps)
                # Ranks meet only where they could also save. A record waits until then.
                if self._group.size > 1 and not own.can_save and len(waiting) < _MOST_WAITING:
                    continue
                signal_number, save = self._meet(waiting)
                waiting = []
                if signal_number:
                    self._save_and_raise(self._stopped(signal_number))
                if own.can_save:
                    self._between_steps()
                if self._history.ended_early:
                    return
                if save:
                    self._save()
                if own.can_save:  # elsewhere, a GPU has been taking later steps in the meantime
                    began = time.perf_counter()

    def _between_steps(self) -> None:
        """Evaluates if it is time to, and acts on what the trainer and the callback ask for."""
        recorder = self._recorder
        leaving = self._is_over or recorder.stop_asked or recorder.callback_error
        if self._evaluation_is_due and not leaving:  # the last evaluation follows a checkpoint
            self._evaluate()
        if recorder.callback_error:
            self._save_and_raise(recorder.callback_error)
        if not self._is_over and (recorder.stop_asked or self._trainer.should_stop):
            self._history.ended_early = self._changed = True
            epoch = -(-self._history.step // self._trainer.steps_per_epoch)
            cause = "the callback asked" if recorder.stop_asked else "the score no longer improves"
            log.info("Training ends in epoch %d of %d: %s.", epoch, self._config.epoch, cause)

    def _meet(self, waiting: list[tuple[StepReport, float]]) -> tuple[int, bool]:
        """Records the reports' sums over the ranks, in one collective.

        Returns a signal to stop for, or 0, and whether to save. Any rank may call for either.
        """
        began = time.perf_counter()
        due = time.monotonic() - self._saved_at >= self._config.checkpoint_seconds
        due = due and self._trainer.checkpoints_at_once > 1
        received = self._signals.received
        calls = [signal.SIGINT in received, signal.SIGTERM in received, due]
        sums = np.array([*calls, *(term for own, _ in waiting for term in own.terms())], np.float64)
        last = waiting[-1][0]
        if len(waiting) == _MOST_WAITING:  # a slower host may by now be minutes behind
            self._group.wait()
        self._group.all_reduce(sums)
        waited = time.perf_counter() - began if last.can_save else 0.0
        terms = iter(sums[len(calls) :].tolist())
        for own, seconds in waiting:
            self._record(own.with_terms(terms), seconds + waited * (own is last))
        interrupt, terminate, save = sums[: len(calls)] * last.can_save
        if interrupt or terminate:
            return signal.SIGINT if interrupt else signal.SIGTERM, True
        return 0, bool(save)

    def _record(self, report: StepReport, seconds: float) -> None:
        history, config = self._history, self._config
        history.step += report.steps
        self._changed = True
        if not math.isfinite(report.ratios["loss"][0]):
            kept = f" The last good checkpoint is {self._last.path}." if self._last else ""
            raise UserError(
                f"The loss is not finite at step {history.step}. Lower learning_rate, which is "
                f"{config.learning_rate}.{kept}"
            )
        for tally in (history.since_log, history.this_epoch, self._whole):
            tally.add(report, seconds)
        # The last steps of a share may have no samples, and so no loss.
        if history.step % config.log_every == 0 and history.since_log.counts["samples"]:
            self._recorder.record("step", history.step, history.since_log.summary())
            history.since_log = Tally()
        if history.step % self._trainer.steps_per_epoch == 0:
            summary, history.this_epoch = history.this_epoch.summary(), Tally()
            history.loss.append(summary["loss"])
            history.epoch_seconds.append(summary["seconds"])
            summary["peak_rss_mb"] = round(peak_rss_mb())
            self._recorder.record("epoch", history.step, summary)

    def _evaluate(self) -> None:
        with phase("Evaluating"):
            scores = self._trainer.evaluate()
        received = [
            number for own in self._group.gather_json(self._signals.received) for number in own
        ]
        # A signal cuts such a trainer's scoring short. The resumed job scores again.
        if not (received and self._trainer.scores_last):
            self._history.evaluated_step, self._changed = self._history.step, True
            if scores:
                self._recorder.record("eval", self._history.step, scores)
        if received:
            self._save_and_raise(self._stopped(received[0]))

    def _save(self) -> Checkpoint:
        if self._last is None or self._changed:
            with phase("Saving a checkpoint"):
                self._last, self._changed = self._write_checkpoint(), False
        self._saved_at = time.monotonic()
        return self._last

    def _write_checkpoint(self) -> Checkpoint:
        if not all(self._group.gather_json(self._trainer.is_finite())):
            raise UserError(
                f"The model is not finite at step {self._history.step}, and was not saved. "
                f"Lower learning_rate, which is {self._config.learning_rate}."
            )
        self._history.warnings = self._all_warnings()
        if self._group.rank == 0:
            self._history.metrics_size = self._folder.metrics_size()
        tensors = self._trainer.state_dict()
        return self._checkpoints.save(self._history.step, tensors, asdict(self._history))

    def _save_and_raise(self, error: BaseException) -> NoReturn:
        self._save()
        self._group.all_are_leaving = True
        raise error

    def _stopped(self, signal_number: int) -> Stopped:
        advice = f"Continue with: output={self._folder.home} resume=true"
        if (vectors := self._folder.path / "embeddings.npy").exists():
            advice = f"The vectors are in {vectors}. {advice} (eval_every=0 skips the scores)"
        return Stopped(
            signal_number,
            f"Stopped by {signal.Signals(signal_number).name} at step {self._history.step}, "
            f"which is saved. {advice}",
        )

    def _finish(self) -> None:
        self._group.on_first(lambda: refuse_failed_training(self._trainer, self._history.loss))
        if self._evaluation_is_due and not self._trainer.scores_last:
            self._evaluate()
        self._changed |= self._trainer.refit()
        self._group.on_first(self._folder.begin_results)
        last, persistables = self._save(), self._trainer.persistables()
        self._group.on_first(lambda: self._folder.write_model(last, persistables))
        with phase("Writing and scoring the results"):
            metrics = self._trainer.finish(self._folder, last)
        if self._evaluation_is_due and (scores := self._group.gather_json(metrics)[0]):
            self._recorder.record("eval", self._history.step, scores)
        if self._recorder.callback_error:
            self._save_and_raise(self._recorder.callback_error)
        result = self._result(metrics)

        def commit() -> None:
            if self._history.loss:
                refuse_failed_vectors(self._trainer, self._folder.path / "embeddings.npy")
            self._checkpoints.keep_newest(1)
            tensors = {name: last.checksums[tensor] for name, tensor in persistables.items()}
            self._folder.write_result(result, tensors)

        self._group.on_first(commit)

    def _result(self, metrics: dict[str, Any]) -> dict[str, Any]:
        by_rank = self._group.gather_json(
            {
                "peak_rss_mb": round(peak_rss_mb(), 1),
                "peak_device_mb": round(peak_device_mb(self._group.device), 1),
                "bytes_sent": self._group.bytes_sent,
                "collectives": self._group.collectives,
                "phase_seconds": {k: round(v, 4) for k, v in self._whole.phases.items()},
            }
        )
        return {
            "world_size": self._group.size,
            "engine": self._trainer.engine,
            "operators": self._trainer.operators,
            "device": self._group.device,
            "table_layout": self._trainer.table_layout,
            "loss": self._history.loss,
            "epoch_seconds": self._history.epoch_seconds,
            **{name: [rank[name] for rank in by_rank] for name in by_rank[0]},
            "metrics": metrics,
            "protocol": self._trainer.protocol() if metrics else {},
            "learned_labels": self._trainer.learns_labels,
            "warnings": self._all_warnings(),
        }

    def _all_warnings(self) -> list[str]:
        """Those of every rank, after those of the jobs that this one resumes."""
        by_job = [self._history.warnings, *self._group.gather_json(self._warnings)]
        return list(dict.fromkeys(text for texts in by_job for text in texts))
