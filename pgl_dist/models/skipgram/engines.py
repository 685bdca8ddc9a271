"""Builds a job's table stores, and then its engine on them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pgl_dist.devices.host import simd_path
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.models.skipgram.engine import Engine, Step
from pgl_dist.models.skipgram.feed import TileFeed
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.models.skipgram.host_engine import HostEngine
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.replica import Replica
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.models.skipgram.self_check import check_vector_path
from pgl_dist.models.skipgram.tables import StoreClass, make_store, model_parts
from pgl_dist.sampling.tiles import TileSampler
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableStore


def make_tables(
    num_nodes: int, config: ResolvedSkipGram, sharding: Sharding
) -> list[TableStore[Any]]:
    """One store for each model of the job, in the memory that its engine works in."""
    store_class: StoreClass = HostTables
    if config.runs_cuda_kernels:
        from pgl_dist.models.skipgram.cuda.start import job_device
        from pgl_dist.tables.cuda import CudaTables

        store_class = partial(CudaTables, device=job_device(sharding.group))
    elif config.device == "gpu":
        from pgl_dist.tables.paddle_tensors import PaddleTables

        use_paddle(config.device)
        store_class = PaddleTables
    return [
        make_store(store_class, num_nodes, config, sharding, part) for part in model_parts(config)
    ]


def make_engine(
    stores: Sequence[TableStore[Any]],
    sampler: TileSampler,
    rule: UpdateRule,
    config: ResolvedSkipGram,
    sharding: Sharding,
) -> Engine:
    """Call it once the stores hold their starting values."""
    if config.runs_cuda_kernels:
        return _cuda_engine(stores, sampler, rule, config, sharding)
    make_step: Callable[..., Step] = FusedStep
    if config.engine == "program":
        from pgl_dist.models.skipgram.program_step import ProgramStep

        make_step = ProgramStep
    else:
        check_vector_path(simd_path(), config.optimizer, stores[0].width, config.table_dtype)
    steps = []
    for tables in stores:
        step = make_step(tables, sampler.layout, config, sharding)
        steps.append(
            Replica(step, tables, sampler.layout, sharding) if sharding.copies > 1 else step
        )
    feed = TileFeed(sampler, config.batch_size, config.seed, sharding.group)
    return HostEngine(feed, steps, rule, sharding)


def _cuda_engine(
    stores: Sequence[Any],
    sampler: TileSampler,
    rule: UpdateRule,
    config: ResolvedSkipGram,
    sharding: Sharding,
) -> Engine:
    from pgl_dist.models.skipgram.cuda.engine import CudaEngine
    from pgl_dist.models.skipgram.cuda.start import check_device

    check_device(stores[0].device, config, stores[0].width)
    return CudaEngine(stores, sampler, rule, config, sharding)
