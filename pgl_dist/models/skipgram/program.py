"""What the two static programs of a step share: that of stock operators, and the fused one."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import persistable_like
from pgl_dist.sampling.tiles import Tiles
from pgl_dist.tables.store import Table

paddle = import_paddle()

LOSS = "loss_sum"  # a float32 persistable, to which each step adds this rank's part of its loss


class StepProgram(ABC):
    """Make it in static mode. `arrays` holds what the scope must hold, by name."""

    logit_bytes: int  # of a tile, which the ranks sum

    def __init__(self) -> None:
        self.main = paddle.static.Program()
        self.arrays: dict[str, Any] = {}
        self._variables: dict[str, Any] = {}

    @abstractmethod
    def feed(self, batch: Tiles, rate: float) -> dict[str, Any] | None:
        """None if the step would change nothing."""

    def raise_failure(self) -> None:  # noqa: B027
        """Call it after each run, for an error that could not pass through the Executor."""

    def _persistable(self, name: str, array: Any) -> Any:
        """`array` is NumPy's, or a tensor that holds a table."""
        if name not in self._variables:
            self.arrays[name] = array
            self._variables[name] = persistable_like(name, array)
        return self._variables[name]

    def _values(self, table: Table[Any]) -> Any:
        return self._persistable(table.name, table.values)

    def _state(self, table: Table[Any], state: str) -> Any:
        return self._persistable(f"{table.name}.{state}", table.states[state])

    def _loss(self) -> Any:
        return self._persistable(LOSS, np.zeros(1, np.float32))
