"""Which items a step takes, and which of those are a rank's."""

from dataclasses import dataclass

import numpy as np

from pgl_dist._native.neighbors import shuffled
from pgl_dist.sampling.keys import generator, stream_key


def count_steps(items: int, batch_size: int) -> int:
    """The steps of an epoch, whose last batch may be short."""
    return -(-items // batch_size)


def epoch_order(items: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    """The one permutation that all ranks follow in an epoch."""
    return generator(seed, "order", epoch).permutation(items)


@dataclass(frozen=True)
class StepPlan:
    """Each epoch takes every item once, in an order of its own. Its last batch may be short."""

    items: int
    batch_size: int
    seed: int

    @property
    def steps_per_epoch(self) -> int:
        return count_steps(self.items, self.batch_size)

    def batch(self, step: int) -> np.ndarray:
        """int64 item numbers, the same on every rank. Steps are numbered over the whole run."""
        epoch, within = divmod(step, self.steps_per_epoch)
        start = within * self.batch_size
        stop = min(start + self.batch_size, self.items)
        return shuffled(self.items, start, stop, stream_key(self.seed, "order", epoch))
