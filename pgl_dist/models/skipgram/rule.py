"""The update rule that both engines follow."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.sampling.keys import stream_key

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-6
# A row's mass is the summed weight of its scores in a step. SGD adds their gradients, all taken at
# one point, so a heavy row overshoots: a hub in a large batch, or a node with only a self-loop in a
# single walk. A row's rate is therefore at most STEP_CAP / mass, but rows of up to FREE_MASS always
# take the full rate.
STEP_CAP, FREE_MASS = 2.0, 10.0
_LAST_RATE = 1e-4  # of the first


@dataclass(frozen=True)
class UpdateRule:
    optimizer: str
    learning_rate: float
    falling: bool
    total_steps: int
    seed: int = 0

    @classmethod
    def of(cls, config: SkipGramConfig, steps_per_epoch: int) -> "UpdateRule":
        falling = config.schedule == "linear"
        steps = config.epoch * steps_per_epoch
        return cls(config.optimizer, config.learning_rate, falling, steps, config.seed)

    def rounding_keys(self, steps: range) -> np.ndarray:
        """uint64, by step. They lie far enough apart to add the number of a walk in its batch."""
        numbers = np.arange(steps.start, steps.stop, dtype=np.uint64)
        return (numbers << np.uint64(20)) + np.uint64(stream_key(self.seed, "rounding"))

    def rates(self, steps: range) -> np.ndarray:
        """float32, by step. Adam's bias correction is folded in, by the step's number."""
        taken = np.arange(steps.start, steps.stop)
        rates = np.full(len(taken), self.learning_rate)
        if self.falling:
            rates *= np.maximum(1 - taken / self.total_steps, _LAST_RATE)
        if self.optimizer == "adam":
            rates *= np.sqrt(1 - BETA2 ** (taken + 1)) / (1 - BETA1 ** (taken + 1))
        return rates.astype(np.float32)
