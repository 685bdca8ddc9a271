"""The step as a static program for CPUs: score, all_reduce on several ranks, and update.

The two operators of our own hold no arithmetic. They hand the memory of their tensors to the fused
engine's kernel, so nothing is compiled against Paddle, and they serve each of its versions.
"""

from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import (
    address_of,
    append_all_reduce,
    append_python_operator,
    array_on_tensor,
    feed_on_array,
)
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.fused_step import tile_kernel
from pgl_dist.models.skipgram.program import StepProgram
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.host import HostTables

paddle = import_paddle()


class FusedProgram(StepProgram):
    """The feeds are `rate`, the tiles' `nodes` and `shapes`, and room for their `logits`."""

    def __init__(self, tables: HostTables, layout: TileLayout, group: Group, threads: int) -> None:
        super().__init__()
        self._ranks = group.size
        self._kernel = tile_kernel(tables, layout, threads)
        self._logits = np.empty((0, self._kernel.values_per_tile), np.float32)
        self.logit_bytes = 4 * self._kernel.values_per_tile
        self._failures: list[BaseException] = []
        with paddle.static.program_guard(self.main, paddle.static.Program()):
            self._build(tables, layout)

    def _build(self, tables: HostTables, layout: TileLayout) -> None:
        rate = paddle.static.data("rate", [1], "float32")
        nodes = paddle.static.data("nodes", [None, layout.walk_len + layout.negatives], "int32")
        shapes = paddle.static.data("shapes", [None], "int32")
        logits = paddle.static.data("logits", [None, self._kernel.values_per_tile], "float32")
        values = [self._values(table) for table in tables.tables]
        states = [self._state(table, state) for table in tables.tables for state in table.states]
        self._addresses = [array.ctypes.data for array in self.arrays.values()]

        inputs = [logits, nodes, shapes, *values, *states]
        logits = append_python_operator("score_tiles", self._score, inputs, self._failures)
        if self._ranks > 1:
            logits = append_all_reduce(logits)
        inputs = [logits, rate, self._loss(), *values, *states]
        append_python_operator("update_rows", self._update, inputs, self._failures)

    def feed(self, batch: Tiles, rate: float) -> dict[str, Any]:
        if len(batch) > len(self._logits):
            self._logits = np.empty((len(batch), self._kernel.values_per_tile), np.float32)
        return {
            "rate": np.array([rate], np.float32),
            "nodes": batch.nodes,
            "shapes": batch.shapes,
            "logits": feed_on_array(self._logits[: len(batch)]),
        }

    def raise_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()

    def _score(self, logits: Any, nodes: Any, shapes: Any, *persistables: Any) -> None:
        if list(map(address_of, persistables)) != self._addresses:
            raise RuntimeError("The program's persistables have left the memory of the tables.")
        self._kernel.score(
            array_on_tensor(nodes, np.int32),
            array_on_tensor(shapes, np.int32),
            array_on_tensor(logits, np.float32),
        )

    def _update(self, logits: Any, rate: Any, loss: Any, *persistables: Any) -> None:
        """The kernel changes the `persistables` in place. Every rank has all logits."""
        values = array_on_tensor(logits, np.float32)
        whole_loss = self._kernel.weigh(values[None], 0, len(values), values)
        array_on_tensor(loss, np.float32)[0] += whole_loss / self._ranks
        # The key is only for rounding to float16, which no program has.
        self._kernel.update(values, array_on_tensor(rate, np.float32)[0], key=0)
