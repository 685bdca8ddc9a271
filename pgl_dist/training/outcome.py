"""Warns about a finished run that has learned nothing, and names the keys to look at."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pgl_dist.storage.vector_file import VectorFile
from pgl_dist.training.trainer import Trainer

log = logging.getLogger(__name__)

_SAMPLED_ROWS = 2048
_HUGE = 1e3  # trained vectors hold values of about 0.01 to 100
_DIVERGED = 1.5  # times the loss at the start
_STUCK, _FEWEST_STEPS = 1e-4, 20  # the loss fell by less than this share in at least so many steps


def warn_if_nothing_was_learned(trainer: Trainer, losses: Sequence[float], vectors: Path) -> None:
    """`losses` are by epoch."""
    config, untrained = trainer.config, trainer.untrained_loss
    if not losses:
        return
    table = VectorFile(vectors)  # a map would bring in most of the file around the sampled rows
    rows = range(0, table.rows, max(1, table.rows // _SAMPLED_ROWS))
    sample = np.concatenate([table.read(row, row + 1) for row in rows])
    names = [name for name in ("learning_rate", "init_range") if hasattr(config, name)]
    keys = " or ".join(f"{name} (now {getattr(config, name):g})" for name in names)
    has_features = hasattr(config, "scale_features")
    scaling = (
        " Features of very large values do this too: see scale_features." if has_features else ""
    )
    start, last = untrained or losses[0], losses[-1]
    steps = len(losses) * trainer.steps_per_epoch
    if last > _DIVERGED * start and last > 1:
        problem = f"Training diverged: the loss rose from {start:.3g} to {last:.3g}. Lower {keys}."
    elif (largest := np.abs(sample).max()) > _HUGE:
        problem = f"The vectors blew up, to values of {largest:.3g}. Lower {keys}."
        problem += scaling
    elif len(sample) > 1 and not np.ptp(sample, axis=0).any():
        problem = f"All nodes have the same vector, so nothing was learned. Check {keys}.{scaling}"
    elif untrained and steps >= _FEWEST_STEPS and abs(start - last) < _STUCK * start:
        problem = f"The loss never left {start:.4f}, so little was learned. Raise epoch or {keys}."
    else:
        return
    log.warning("%s", problem)
