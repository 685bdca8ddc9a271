"""What the trainer asks of an engine."""

from typing import Protocol

import numpy as np

from pgl_dist.sampling.tiles import Tiles


class Engine(Protocol):
    """Takes steps on a rank's Tables."""

    tiles_a_call: int  # enough to hide the cost of a call, few enough to answer a signal soon

    def train(self, tiles: Tiles, rates: np.ndarray) -> float:
        """Takes one step on each batch of `tiles`. Returns this rank's part of the summed loss."""

    def read_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        """A copy of some rows of one of `Tables.arrays`."""

    def write_rows(self, name: str, rows: np.ndarray, values: np.ndarray) -> None: ...

    def to_host(self) -> None:
        """Makes the Tables' arrays current, before they are read."""

    def from_host(self) -> None:
        """Takes up changes to the Tables' arrays."""
