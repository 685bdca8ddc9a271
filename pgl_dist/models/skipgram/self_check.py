"""Before a job trusts a kernel on this machine, it holds one small step against a plainer kernel.

Tests cannot run on every card, driver and CPU, and a kernel that is wrong there would otherwise
give wrong vectors without a word.
"""

from functools import cache
from typing import Any

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.tables import ModelPart, StoreClass, context_table, make_store
from pgl_dist.sampling.tiles import Tiles, window_layout
from pgl_dist.storage.chunks import ALL
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableStore

_NODES, _TILES, _WALK, _POOL = 96, 6, 13, 7
_WIDEST = 272  # more columns take no other path through any kernel
_TOLERANCE = 1e-4  # rounding stays near 1e-6, and the step moves values by about 0.1


class TrialStep:
    """One batch with short walks, with rows that repeat, and with rows that do not."""

    rate, key = 0.05, 1

    def __init__(self, optimizer: str, width: int, table_dtype: str) -> None:
        width = min(width, _WIDEST)
        self.config = ResolvedSkipGram.model_validate(
            {"device": "cpu", "engine": "fused", "threads": 1, "sample_workers": 1}
            | {"optimizer": optimizer, "embed_size": width, "num_emb_part": min(width, 3)}
            | {"batch_size": _TILES, "walk_len": _WALK, "neg_pool": _POOL, "init_range": 0.3}
            | {"deterministic": True, "table_dtype": table_dtype}
        )
        self.sharding = Sharding(_TILES, Group("cpu"))
        self.layout = window_layout(_WALK, 3, _POOL, 5)
        nodes = np.random.default_rng(0).integers(_NODES, size=(_TILES, _WALK + _POOL))
        lengths = np.array([_WALK, 5, _WALK, 1, _WALK, 2], np.int32)
        nodes[:, :_WALK][np.arange(_WALK) >= lengths[:, None]] = -1
        self.tiles = Tiles(nodes.astype(np.int32), lengths)

    def tables(self, store: StoreClass) -> Any:
        """Optimizer state starts above zero, where rounding in a gradient is not magnified."""
        part = ModelPart(range(self.config.num_emb_part), shared=False)
        tables = make_store(store, _NODES, self.config, self.sharding, part)
        random = np.random.default_rng(1)
        for name in list(tables.arrays)[1:]:
            low = -0.3 if name == context_table(tables).name else 0.1
            tables.write_rows(name, ALL, random.uniform(low, 0.3, tables.view(name).shape))
        return tables

    def on_cpu(self, simd: str) -> tuple[HostTables, float]:
        tables = self.tables(HostTables)
        step = FusedStep(tables, self.layout, self.config, self.sharding, simd)
        return tables, step.train(
            self.tiles, np.array([self.rate], np.float32), np.array([self.key], np.uint64)
        )

    def require_portable_result(self, tables: TableStore[Any], loss: float, fault: str) -> None:
        """`fault` names the kernel that gave `tables` and `loss`, and says what to do."""
        expected, expected_loss = self.on_cpu("portable")
        errors = [abs(loss / expected_loss - 1)]
        for name, array in expected.arrays.items():
            values = tables.read_rows(name, ALL).astype(np.float32)
            errors.append(np.max(np.abs(values - array) / (1 + np.abs(array))))
        worst = np.max(errors)
        # In float16, a tiny difference may round a value the other way.
        if not worst <= _TOLERANCE + np.finfo(tables.dtype).eps:  # or it is NaN
            raise UserError(
                f"A trial step differs from the portable CPU kernel's by {worst:.2g}, so the job "
                f"was not started. {fault} Please report this, with the output of pgl-dist doctor."
            )


@cache
def check_vector_path(simd: str, optimizer: str, width: int, table_dtype: str) -> None:
    if simd != "portable":
        trial = TrialStep(optimizer, width, table_dtype)
        tables, loss = trial.on_cpu(simd)
        trial.require_portable_result(
            tables,
            loss,
            f"The {simd} kernel is wrong on this CPU: run with PGL_DIST_SIMD=portable, or set "
            "engine=program stock_operators=true.",
        )
