"""Builds a job's table stores and its engine. That on the host is here, and the GPU's in cuda/."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pgl_dist.devices import cuda
from pgl_dist.devices.host import simd_path
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.engine import Engine, Step, report_steps
from pgl_dist.models.skipgram.feed import EpochOrder, TileFeed, WalkOrder
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.layout import Layout
from pgl_dist.models.skipgram.replica import Replica
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
from pgl_dist.models.skipgram.self_check import check_vector_path
from pgl_dist.models.skipgram.tables import StoreClass, make_store, model_parts, started, table_spec
from pgl_dist.sampling.steps import count_steps
from pgl_dist.sampling.tiles import TileSampler
from pgl_dist.tables.deals import DealPlan
from pgl_dist.tables.dealt import DealtTables
from pgl_dist.tables.disk import DiskTables, MappedTables
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import Tables
from pgl_dist.training.trainer import StepReport


def make_tables(
    num_nodes: int, config: ResolvedSkipGram, sharding: Sharding, layout: Layout | None = None
) -> list[Tables]:
    """One for each model of the job. The engine's part is in the memory that it works in."""
    layout = layout or Layout()
    store_class = _store_class(config, sharding.group)
    folder = Path(str(config.output))
    if layout.sharding == "rows":
        home_class = partial(DiskTables, folder=folder) if layout.on_disk else HostTables
        return [_dealt_tables(num_nodes, config, sharding, layout, store_class, home_class)]
    if layout.on_disk:
        store_class = partial(MappedTables, folder=folder)
    parts = model_parts(config)
    return [make_store(store_class, num_nodes, config, sharding, part) for part in parts]


def _dealt_tables(
    num_nodes: int,
    config: ResolvedSkipGram,
    sharding: Sharding,
    layout: Layout,
    working_class: StoreClass,
    home_class: StoreClass,
) -> DealtTables:
    plan, threads = layout.deal_plan(num_nodes, config), config.threads
    spec = table_spec(num_nodes, config, model_parts(config)[0])
    alone, own_rows = _alone(plan, config), plan.turns * plan.hand_rows
    own = replace(spec, rows=own_rows, first_row=sharding.group.rank * own_rows)
    if plan.turns == 1:
        home = working = working_class(own, alone, threads)
    else:
        home = home_class(own, alone, threads)
        working = working_class(replace(spec, rows=plan.hand_rows), alone, threads)
    return DealtTables(spec, sharding, threads, plan, started(home, config), working)


def _alone(plan: DealPlan, config: ResolvedSkipGram) -> Sharding:
    """How a hand is trained."""
    return Sharding(plan.batch_size, Group(config.device))


def _store_class(config: ResolvedSkipGram, group: Group) -> StoreClass:
    if config.runs_cuda_kernels:
        from pgl_dist.tables.cuda import CudaTables

        device = cuda.open_device()
        if group.size > 1:  # fleet's collectives need Paddle's tensors and its stream
            from pgl_dist.devices.tensor_memory import work_in_paddle

            work_in_paddle(device)
        return partial(CudaTables, device=device)
    if config.device == "gpu":
        from pgl_dist.tables.paddle_tensors import PaddleTables

        use_paddle(config.device)
        return PaddleTables
    return HostTables


def make_engine(
    tables: Sequence[Tables],
    sampler: TileSampler,
    rule: UpdateRule,
    config: ResolvedSkipGram,
    sharding: Sharding,
) -> Engine:
    """Call it once the tables hold their starting values."""
    dealt = tables[0]
    if not isinstance(dealt, DealtTables):
        order = EpochOrder(sampler.starts, config.seed, sharding)
        return _engine_on(tables, sampler, order, rule, config, sharding)
    from pgl_dist.models.skipgram.row_engine import RowEngine
    from pgl_dist.models.skipgram.samplers.held import HeldSampler

    assert isinstance(sampler, DeepWalkSampler)
    held = HeldSampler(sampler, dealt.plan, config, sharding.group)
    inner = _engine_on([dealt.working], held, held, rule, config, _alone(dealt.plan, config))
    return RowEngine(inner, dealt, held)


def _engine_on(
    stores: Sequence[Any],  # of the class that `_store_class` chose
    sampler: TileSampler,
    order: WalkOrder,
    rule: UpdateRule,
    config: ResolvedSkipGram,
    sharding: Sharding,
) -> Engine:
    if config.runs_cuda_kernels:
        from pgl_dist.models.skipgram.cuda.engine import CudaEngine

        return CudaEngine(stores, sampler, order, rule, config, sharding)
    make_step: Callable[..., Step] = FusedStep
    if config.engine == "program":
        from pgl_dist.models.skipgram.program_step import ProgramStep

        make_step = ProgramStep
    if config.operators != "stock":
        check_vector_path(simd_path(), config.optimizer, stores[0].width, config.table_dtype)
    steps = []
    for tables in stores:
        step = make_step(tables, sampler.layout, config, sharding)
        if sharding.copies > 1:
            step = Replica(step, tables, sampler.layout, sharding.group)
        steps.append(step)
    return HostEngine(TileFeed(sampler, order, sharding.step_group), steps, rule, sharding)


class HostEngine:
    """Draws walks on the host. `steps` has a step for each model, and all train on those walks."""

    def __init__(
        self, feed: TileFeed, steps: Sequence[Step], rule: UpdateRule, sharding: Sharding
    ) -> None:
        self._feed, self._steps, self._rule, self._sharding = feed, steps, rule, sharding
        self._replicas = [step for step in steps if isinstance(step, Replica)]
        self._pairs = feed.layout.pairs() * len(steps)
        self.steps_per_call = max(1, steps[0].tiles_per_call // feed.order.batch_size)

    def run(self, plan: Iterable[range]) -> Generator[StepReport, None, None]:
        order = self._feed.order
        for replica in self._replicas:
            replica.begin()
        with closing(self._feed.stream(plan)) as stream:
            asked = time.perf_counter()
            for steps, tiles in stream:
                given = time.perf_counter()
                rates, keys = self._rule.rates(steps), self._rule.rounding_keys(steps)
                taken = slice(count_steps(len(tiles), order.batch_size))  # a hand may have fewer
                loss = sum(step.train(tiles, rates[taken], keys[taken]) for step in self._steps)
                agree = self._sharding.agree_after(steps.stop, order.steps_per_epoch)
                if agree:
                    for replica in self._replicas:
                        replica.merge()
                seconds = {"sample": given - asked, "step": time.perf_counter() - given}
                pairs, ranks = self._pairs[tiles.shapes], self._sharding.step_group.size
                yield report_steps(steps, loss, pairs, ranks, seconds, agree)
                asked = time.perf_counter()
