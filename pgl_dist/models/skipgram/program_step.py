"""The program's step: Paddle's Executor runs the static step on any device."""

import os
from contextlib import nullcontext
from typing import Any

import numpy as np

from pgl_dist._native.embedding import number_rows
from pgl_dist.devices.host import keep_freed_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import lend_to_scope, one_program_executor
from pgl_dist.devices.paddle_runtime import operators_in_turn, static_mode, use_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.program import LOSS, StepProgram
from pgl_dist.models.skipgram.tables import context_table, node_table
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableStore

paddle = import_paddle()


def _refuse_onednn() -> None:
    """With it, the program runs without an error and computes wrong values."""
    for flag in ("FLAGS_use_mkldnn", "FLAGS_use_onednn"):
        if os.environ.get(flag, "0").lower() not in ("0", "false"):
            raise UserError(f"engine=program gives wrong results with {flag} set. Unset it.")


class ProgramStep:
    """A step feeds ids and its rate, and fetches nothing, so the host runs ahead of a GPU."""

    def __init__(
        self,
        tables: TableStore[Any],
        layout: TileLayout,
        config: ResolvedSkipGram,
        sharding: Sharding,
    ) -> None:
        self._group = group = sharding.step_group
        self._on_gpu = group.device == "gpu"
        self.tiles_per_call = 32768 if self._on_gpu else 4096
        self._tables, self._batch_size = tables, sharding.batch_size
        self._place = use_paddle(group.device, config.threads)
        if not self._on_gpu:
            _refuse_onednn()
            keep_freed_memory()
        self._scope = paddle.static.Scope()
        with static_mode():
            self.program = StepProgram(tables, layout, group)
            self._executor = one_program_executor(self._place)
        # By shape, the positions with weight. The others must not count as touched.
        used = [(w.any(axis=1), w.any(axis=0)) for w in layout.all_weights()]
        self._centres_used, self._contexts_used = map(np.stack, zip(*used, strict=True))
        for name, array in self.program.arrays.items():
            self._set(name, array)

    def train(self, tiles: Tiles, rates: np.ndarray, keys: np.ndarray) -> float:
        logit_bytes = 4 * self._centres_used.shape[1] * self._contexts_used.shape[1]
        self._tensor(LOSS).set(np.zeros(1, np.float32), self._place)
        with static_mode(), nullcontext() if self._on_gpu else operators_in_turn():
            for batch, rate in zip(tiles.batches(self._batch_size), rates, strict=True):
                feed = self.feed(batch, rate)
                if feed is None:
                    continue
                with self._group.communicating(self._group.reduce_cost(len(batch) * logit_bytes)):
                    self._executor.run(self.program.main, feed, scope=self._scope)
        return float(np.array(self._tensor(LOSS))[0])

    def feed(self, batch: Tiles, rate: float) -> dict[str, np.ndarray] | None:
        """None if no tile has any weight. Rows are made distinct here because doing it on a GPU
        would make the host wait for their number."""
        centres_used = self._centres_used[batch.shapes]
        if not centres_used.any():
            return None
        centres = np.where(centres_used, batch.nodes[:, : centres_used.shape[1]], -1).ravel()
        contexts = np.where(self._contexts_used[batch.shapes], batch.nodes, -1).ravel()
        feed = {"rate": np.array([rate], np.float32), "shapes": batch.shapes[:, None]}
        node, context = (
            f"{t.name}.rows" for t in (node_table(self._tables), context_table(self._tables))
        )
        if node == context:
            rows, both = number_rows(np.concatenate([centres, contexts]))
            feed[node], slots = rows[:, None], np.split(both, [len(centres)])
        else:
            (rows, first), (context_rows, second) = number_rows(centres), number_rows(contexts)
            feed[node], feed[context], slots = rows[:, None], context_rows[:, None], [first, second]
        for side, own in zip(("centre", "context"), slots, strict=True):
            feed[f"{side}.slots"] = own.reshape(len(batch), -1, 1)
        return feed

    def _set(self, name: str, array: Any) -> None:
        """The scope shares a table's memory, and on a CPU every other array's too."""
        if isinstance(array, np.ndarray):
            self._tensor(name).set(array, self._place, not self._on_gpu)
        else:
            lend_to_scope(array, self._scope, name)

    def _tensor(self, name: str) -> Any:
        return self._scope.var(name).get_tensor()
