"""Builds a job's table stores and its engine. That on the host is here, and the GPU's in cuda/."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from pgl_dist.devices import cuda
from pgl_dist.devices.host import simd_path
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.models.skipgram.engine import Engine, Step, report_steps
from pgl_dist.models.skipgram.feed import TileFeed
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.replica import Replica
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.models.skipgram.self_check import check_vector_path
from pgl_dist.models.skipgram.tables import StoreClass, make_store, model_parts
from pgl_dist.sampling.tiles import TileSampler
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableStore
from pgl_dist.training.trainer import StepReport


def make_tables(
    num_nodes: int, config: ResolvedSkipGram, sharding: Sharding
) -> list[TableStore[Any]]:
    """One store for each model of the job, in the memory that its engine works in."""
    store_class: StoreClass = HostTables
    if config.runs_cuda_kernels:
        from pgl_dist.tables.cuda import CudaTables

        device = cuda.open_device()
        if sharding.group.size > 1:  # fleet's collectives need Paddle's tensors and its stream
            from pgl_dist.devices.tensor_memory import work_in_paddle

            work_in_paddle(device)
        store_class = partial(CudaTables, device=device)
    elif config.device == "gpu":
        from pgl_dist.tables.paddle_tensors import PaddleTables

        use_paddle(config.device)
        store_class = PaddleTables
    return [
        make_store(store_class, num_nodes, config, sharding, part) for part in model_parts(config)
    ]


def make_engine(
    stores: Sequence[Any],  # of the class that `make_tables` chose
    sampler: TileSampler,
    rule: UpdateRule,
    config: ResolvedSkipGram,
    sharding: Sharding,
) -> Engine:
    """Call it once the stores hold their starting values."""
    if config.runs_cuda_kernels:
        from pgl_dist.models.skipgram.cuda.engine import CudaEngine

        return CudaEngine(stores, sampler, rule, config, sharding)
    make_step: Callable[..., Step] = FusedStep
    if config.engine == "program":
        from pgl_dist.models.skipgram.program_step import ProgramStep

        make_step = ProgramStep
    else:
        check_vector_path(simd_path(), config.optimizer, stores[0].width, config.table_dtype)
    steps = []
    for tables in stores:
        step = make_step(tables, sampler.layout, config, sharding)
        if sharding.copies > 1:
            step = Replica(step, tables, sampler.layout, sharding)
        steps.append(step)
    feed = TileFeed(sampler, config.batch_size, config.seed, sharding.group)
    return HostEngine(feed, steps, rule, sharding)


class HostEngine:
    """Draws walks on the host. `steps` has a step for each model, and all train on those walks."""

    def __init__(
        self, feed: TileFeed, steps: Sequence[Step], rule: UpdateRule, sharding: Sharding
    ) -> None:
        self._feed, self._steps, self._rule, self._sharding = feed, steps, rule, sharding
        self._replicas = [step for step in steps if isinstance(step, Replica)]
        self._pairs = feed.layout.pairs() * len(steps)
        self.tiles_per_call = steps[0].tiles_per_call

    def run(self, plan: Iterable[range]) -> Generator[StepReport, None, None]:
        with closing(self._feed.stream(plan)) as stream:
            asked = time.perf_counter()
            for steps, tiles in stream:
                given = time.perf_counter()
                rates, keys = self._rule.rates(steps), self._rule.rounding_keys(steps)
                loss = sum(step.train(tiles, rates, keys) for step in self._steps)
                agree = self._sharding.agree_after(steps.stop, self._feed.steps_per_epoch)
                if agree:
                    for replica in self._replicas:
                        replica.merge()
                seconds = {"sample": given - asked, "step": time.perf_counter() - given}
                pairs, ranks = self._pairs[tiles.shapes], self._sharding.group.size
                yield report_steps(steps, loss, pairs, ranks, seconds, agree)
                asked = time.perf_counter()
