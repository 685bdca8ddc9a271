"""What the trainer asks of an engine, and what an engine on the host asks of its step."""

from collections.abc import Generator, Iterable
from typing import Protocol

import numpy as np

from pgl_dist.sampling.tiles import Tiles
from pgl_dist.training.trainer import StepReport


class Engine(Protocol):
    """Draws walks, and takes steps on this rank's TableStores."""

    # The most in one range of the plan: enough to hide the cost of a call from Python, and few
    # enough to answer a signal soon.
    steps_per_call: int

    def run(self, plan: Iterable[range]) -> Generator[StepReport, None, None]:
        """Takes each range of steps. The tables may be read after a report that `can_save`."""


class Step(Protocol):
    """The optimizer's step on one TableStore, for tiles in the host's memory."""

    tiles_per_call: int

    def train(self, tiles: Tiles, rates: np.ndarray, keys: np.ndarray) -> float:
        """Takes one step on each batch of `tiles`. Returns this rank's part of the summed loss.

        `rates` and `keys` are UpdateRule's, by step.
        """


def report_steps(
    steps: range, loss: float, pairs: np.ndarray, ranks: int, seconds: dict[str, float], saves: bool
) -> StepReport:
    """`pairs` is by walk. Each of the `ranks` that have seen them reports an equal part."""
    counts = {"samples": len(pairs) / ranks}
    return StepReport(
        len(steps), {"loss": (loss, float(pairs.sum()) / ranks)}, counts, seconds, saves
    )
