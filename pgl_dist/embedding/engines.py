"""Builds a job's table stores, and then its engine on them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pgl_dist.config.skipgram import ResolvedSkipGram
from pgl_dist.devices.host import simd_path
from pgl_dist.embedding.engine import Engine, Step
from pgl_dist.embedding.feed import TileFeed
from pgl_dist.embedding.fused_step import FusedStep
from pgl_dist.embedding.host_engine import HostEngine
from pgl_dist.embedding.host_tables import HostTables
from pgl_dist.embedding.replica import Replica
from pgl_dist.embedding.rule import UpdateRule
from pgl_dist.embedding.self_check import check_vector_path
from pgl_dist.embedding.sharding import Sharding
from pgl_dist.embedding.tables import TableStore, model_parts
from pgl_dist.sampling.tiles import TileSampler


def make_tables(
    num_nodes: int, config: ResolvedSkipGram, sharding: Sharding
) -> list[TableStore[Any]]:
    """One store for each model of the job, in the memory that its engine works in."""
    store: Callable[..., TableStore[Any]] = HostTables
    if config.runs_cuda_kernels:
        from pgl_dist.embedding.cuda.start import job_device
        from pgl_dist.embedding.cuda.tables import CudaTables

        store = partial(CudaTables, device=job_device(sharding.group))
    elif config.device == "gpu":
        from pgl_dist.embedding.paddle_tables import PaddleTables

        store = PaddleTables
    return [store(num_nodes, config, sharding, part) for part in model_parts(config)]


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
        from pgl_dist.embedding.program_step import ProgramStep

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
    from pgl_dist.embedding.cuda.engine import CudaEngine
    from pgl_dist.embedding.cuda.start import check_device

    check_device(stores[0].device, config, stores[0].width)
    return CudaEngine(stores, sampler, rule, config, sharding)
