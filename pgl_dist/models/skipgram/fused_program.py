"""The step as a static program for CPUs: one operator, or on ranks two around an all_reduce.

These operators hold no arithmetic. They hand the memory of their tensors to the fused engine's
kernel, so nothing is compiled against Paddle, and they serve each of its versions.
"""

from functools import partial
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
from pgl_dist.models.skipgram.program import LOSS, StepProgram
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.host import HostTables

paddle = import_paddle()


class FusedProgram(StepProgram):
    """The feeds are the tiles' `nodes` and `shapes`, and on several ranks room for their `logits`.

    Each further feed or operator would add about 2% to a step on 64 walks, so they are few.
    """

    def __init__(self, tables: HostTables, layout: TileLayout, group: Group, threads: int) -> None:
        super().__init__()
        self._ranks = group.size
        self._kernel = tile_kernel(tables, layout, threads)
        self._rate = np.zeros(1, np.float32)
        self._logits = np.empty((0, self._kernel.values_per_tile), np.float32)
        self.logit_bytes = 4 * self._kernel.values_per_tile
        self._failures: list[BaseException] = []
        with paddle.static.program_guard(self.main, paddle.static.Program()):
            self._build(tables, layout)

    def feed(self, batch: Tiles, rate: float) -> dict[str, Any]:
        self._rate[0] = rate
        if len(batch) > len(self._logits):
            self._logits = np.empty((len(batch), self._kernel.values_per_tile), np.float32)
        feed = {"nodes": batch.nodes, "shapes": batch.shapes}
        if self._ranks > 1:
            feed["logits"] = feed_on_array(self._logits[: len(batch)])
        return feed

    def raise_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()

    def _build(self, tables: HostTables, layout: TileLayout) -> None:
        nodes = paddle.static.data("nodes", [None, layout.walk_len + layout.negatives], "int32")
        shapes = paddle.static.data("shapes", [None], "int32")
        loss = self._loss()
        held = [self._persistable("rate", self._rate)]
        for table in tables.tables:
            held += [self._values(table), *(self._state(table, state) for state in table.states)]
        self._addresses = [a.ctypes.data for name, a in self.arrays.items() if name != LOSS]

        append = partial(append_python_operator, failures=self._failures)
        if self._ranks == 1:
            append("step_tiles", self._step, [loss, nodes, shapes, *held])
            return
        logits = paddle.static.data("logits", [None, self._kernel.values_per_tile], "float32")
        logits = append("score_tiles", self._score, [logits, nodes, shapes, *held])
        append("update_rows", self._update, [loss, append_all_reduce(logits), *held])

    def _step(self, loss: Any, nodes: Any, shapes: Any, *held: Any) -> None:
        self._require_own(held)
        tiles = _tiles_in(nodes, shapes)
        logits = self._logits[: len(tiles)]
        self._kernel.score(tiles.nodes, tiles.shapes, logits)
        self._descend(logits, loss)

    def _score(self, logits: Any, nodes: Any, shapes: Any, *held: Any) -> None:
        self._require_own(held)
        tiles = _tiles_in(nodes, shapes)
        self._kernel.score(tiles.nodes, tiles.shapes, array_on_tensor(logits, np.float32))

    def _update(self, loss: Any, logits: Any, *held: Any) -> None:
        self._require_own(held)
        self._descend(array_on_tensor(logits, np.float32), loss)

    def _descend(self, logits: np.ndarray, loss: Any) -> None:
        """Every rank has all logits, and so the whole loss."""
        whole_loss = self._kernel.weigh(logits[None], 0, len(logits), logits)
        array_on_tensor(loss, np.float32)[0] += whole_loss / self._ranks
        # The key is only for rounding to float16, which no program has.
        self._kernel.update(logits, self._rate[0], key=0)

    def _require_own(self, held: tuple[Any, ...]) -> None:
        """The rate, the tables and their state must lie where the kernel reads and writes them."""
        if list(map(address_of, held)) != self._addresses:
            raise RuntimeError("The program's persistables have left the memory of the tables.")


def _tiles_in(nodes: Any, shapes: Any) -> Tiles:
    return Tiles(array_on_tensor(nodes, np.int32), array_on_tensor(shapes, np.int32))
