"""Refuses to finish a run that has learned nothing, and names the keys to look at."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.storage.vector_file import VectorFile
from pgl_dist.training.trainer import Trainer

log = logging.getLogger(__name__)

_SAMPLED_ROWS = 256
_HUGE = 1e3  # trained tables hold values of about 0.01 to 100
# Times the loss at the start. A loss that need not fall gets more room.
_DIVERGED_STRICTLY, _DIVERGED = 1.5, 3.0
_STUCK, _FEWEST_STEPS = 1e-4, 20  # the loss fell by less than this share in at least so many steps
# A sound job's loss is flat at first, so a few epochs at a usual rate are a trial, and no failure.
_TRIAL_EPOCHS, _LOWEST_TRIAL_RATE = 5, 1e-3


def refuse_failed_training(trainer: Trainer, losses: Sequence[float]) -> None:
    """`losses` are by epoch."""
    if not losses:
        return
    start = trainer.untrained_loss or losses[0]
    last = losses[-1]
    limit = _DIVERGED_STRICTLY if trainer.loss_must_fall else _DIVERGED
    if last > max(limit * start, 1):
        _refuse(trainer, f"Training diverged: the loss rose from {start:.3g} to {last:.3g}. Lower")
    steps = len(losses) * trainer.steps_per_epoch
    if not trainer.loss_must_fall or steps < _FEWEST_STEPS or abs(start - last) >= _STUCK * start:
        return
    if len(losses) > _TRIAL_EPOCHS or trainer.config.learning_rate < _LOWEST_TRIAL_RATE:
        _refuse(trainer, f"The loss never left {start:.4f}, so nothing was learned. Raise epoch,")
    log.warning(
        "After epoch=%d the loss is still %.4f, so the vectors are close to their random start. "
        "Raise epoch before you use them.",
        len(losses),
        start,
    )


def refuse_failed_vectors(trainer: Trainer, vectors: Path) -> None:
    table = VectorFile(vectors)  # a map would bring in most of the file around the sampled rows
    rows = range(0, table.rows, max(1, table.rows // _SAMPLED_ROWS))
    sample = np.concatenate([table.read(slice(row, row + 1)) for row in rows])
    largest = np.abs(sample).max()
    # Other trainers' vectors may follow the scale of the features or of the targets.
    if trainer.untrained_loss and largest > _HUGE:
        _refuse(trainer, f"The vectors blew up, to values of {largest:.3g}. Lower")
    if table.rows > 1 and all((piece == sample[0]).all() for _, piece in table.pieces()):
        _refuse(trainer, "All nodes have the same vector, so nothing was learned. Check the data,")


def _refuse(trainer: Trainer, problem: str) -> NoReturn:
    keys = trainer.config.model_dump()
    named = [
        f"{name} (now {keys[name]:g})" for name in ("learning_rate", "init_range") if name in keys
    ]
    raise UserError(
        f"{problem} {' or '.join(named)}, and train again, with overwrite=true if you set "
        "output=. The run is not finished, and keeps its checkpoint."
    )
