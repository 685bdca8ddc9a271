"""The program's step: Paddle's Executor runs the static step on any device."""

import weakref
from contextlib import nullcontext
from typing import Any

import numpy as np

from pgl_dist.devices.host import keep_freed_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import empty_scope, lend_to_scope, one_program_executor
from pgl_dist.devices.paddle_runtime import (
    operators_in_turn,
    refuse_onednn,
    static_mode,
    use_paddle,
)
from pgl_dist.models.skipgram.fused_program import FusedProgram
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.program import LOSS, StepProgram
from pgl_dist.models.skipgram.stock_program import StockProgram
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableStore

paddle = import_paddle()


class ProgramStep:
    """A step feeds ids and its rate, and fetches nothing, so the host runs ahead of a GPU."""

    program: StepProgram

    def __init__(
        self,
        tables: TableStore[Any],
        layout: TileLayout,
        config: ResolvedSkipGram,
        sharding: Sharding,
    ) -> None:
        self._group = group = sharding.step_group
        self._on_gpu = group.device == "gpu"
        on_cpu = 4096 if config.operators == "stock" else 16384
        self.tiles_per_call = 32768 if self._on_gpu else on_cpu
        self._batch_size = sharding.batch_size
        self._place = use_paddle(group.device, config.threads)
        if not self._on_gpu:
            refuse_onednn()
            keep_freed_memory()
        self._scope = paddle.static.Scope()
        with static_mode():
            if config.operators == "stock":
                self.program = StockProgram(tables, layout, group)
            else:
                assert isinstance(tables, HostTables)
                self.program = FusedProgram(tables, layout, group, config.threads)
            self._executor = one_program_executor(self._place)
        for name, array in self.program.arrays.items():
            self._set(name, array)
        # Paddle never frees a scope, which would keep the tables of a finished job.
        weakref.finalize(self, empty_scope, self._scope, list(self.program.arrays)).atexit = False

    def train(self, tiles: Tiles, rates: np.ndarray, keys: np.ndarray) -> float:
        group, program = self._group, self.program
        self._tensor(LOSS).set(np.zeros(1, np.float32), self._place)
        with static_mode(), nullcontext() if self._on_gpu else operators_in_turn():
            for batch, rate in zip(tiles.batches(self._batch_size), rates, strict=True):
                feed = program.feed(batch, rate)
                if feed is None:
                    continue
                with group.communicating(group.reduce_cost(len(batch) * program.logit_bytes)):
                    self._executor.run(program.main, feed, scope=self._scope, return_numpy=False)
                program.raise_failure()
        return float(np.array(self._tensor(LOSS))[0])

    def _set(self, name: str, array: Any) -> None:
        """The scope shares a table's memory, and on a CPU every other array's too."""
        if isinstance(array, np.ndarray):
            self._tensor(name).set(array, self._place, not self._on_gpu)
        else:
            lend_to_scope(array, self._scope, name)

    def _tensor(self, name: str) -> Any:
        return self._scope.var(name).get_tensor()
