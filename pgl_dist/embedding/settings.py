"""Settles the keys whose defaults depend on other keys, on the ranks or on the graph."""

from typing import Any

from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.sampling.deepwalk import DeepWalkSampler, default_pool
from pgl_dist.sampling.line import LineSampler
from pgl_dist.sampling.metapath import MetapathSampler, Schema
from pgl_dist.sampling.tiles import TileSampler


def settle(config: SkipGramConfig, group: Group) -> SkipGramConfig:
    """All that is known before the graph is read."""
    assert config.threads
    engine = config.engine
    if engine == "auto":
        engine = "program" if group.device == "gpu" else "fused"
    if engine == "fused" and group.device == "gpu":
        raise UserError("engine=fused runs on CPUs only. Set device=cpu, or engine=program.")
    models = 2 if config.joins_orders else 1
    parts = config.num_emb_part or min(config.embed_size, models * max(8, group.size))
    if parts // models < group.size and config.sharding == "columns":
        raise UserError(
            f"The tables have {parts // models} column blocks{' an order' * (models - 1)}, which "
            f"is too few for {group.size} ranks. Use fewer ranks, or raise num_emb_part (at most "
            "embed_size, and fixed once a run starts)."
        )
    settled: dict[str, Any] = {
        "engine": engine,
        "num_emb_part": parts,
        "init_range": config.init_range or 0.5 / config.embed_size,
        "neg_pool": config.neg_pool or default_pool(config),
        "sample_workers": config.sample_workers or -(-config.threads // 8),
    }
    if config.sharding == "replicated":
        settled["merge_every"] = config.merge_every or -(-32768 // config.batch_size)
    if config.model == "node2vec":
        settled |= {"p": config.p or 1.0, "q": config.q or 1.0}
    if config.model == "line":
        settled["order"] = config.order or "both"
    return config.model_copy(update=settled)


def settle_metapaths(config: SkipGramConfig, graph: Graph) -> SkipGramConfig:
    if config.model != "metapath2vec" or config.metapaths:
        return config
    return config.changed(metapaths=Schema(graph).default_metapaths())


def make_sampler(graph: Graph, config: SkipGramConfig) -> TileSampler:
    if config.model == "line":
        return LineSampler(graph, config)
    if config.model == "metapath2vec":
        return MetapathSampler(graph, config)
    return DeepWalkSampler(graph, config)


def table_plan(config: SkipGramConfig) -> list[tuple[range, SkipGramConfig]]:
    """The blocks and the keys of each model that the job trains: two for LINE's joined orders."""
    blocks = range(config.num_emb_part or 0)
    first_order = config.changed(shared_embedding=True)
    if config.joins_orders:
        return [(blocks[: len(blocks) // 2], first_order), (blocks[len(blocks) // 2 :], config)]
    return [(blocks, first_order if config.order == "first" else config)]
