"""Settles the keys whose defaults depend on other keys, on the ranks or on the graph."""

import logging
from typing import Any

import numpy as np

from pgl_dist.devices import cuda
from pgl_dist.devices.host import default_threads
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram, SkipGramConfig
from pgl_dist.models.skipgram.layout import is_short_and_plain
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler, default_pool
from pgl_dist.sampling.steps import count_steps
from pgl_dist.sampling.tiles import TileSampler

log = logging.getLogger(__name__)

_DEFAULT_BATCH, _FEWEST_STEPS = 64, 80
_NODES_A_WHOLE_BATCH = 1 << 17
_PLAIN_WINDOW = 5  # on a dense graph, far pairs are noise that only smoothing removes


def settle(config: SkipGramConfig, group: Group) -> ResolvedSkipGram:
    """All that is known before the graph is read."""
    threads = config.threads or default_threads()
    batch_size = config.batch_size or _DEFAULT_BATCH
    models = 2 if config.joins_orders else 1
    window = config.win_size
    if window == "auto":
        window = config.walk_len if config.smooths else _PLAIN_WINDOW
    settled: dict[str, Any] = {
        "device": group.device,
        "threads": threads,
        "batch_size": batch_size,
        "engine": _engine(config.engine, group),
        "num_emb_part": config.num_emb_part or min(config.embed_size, models * max(8, group.size)),
        "init_range": config.init_range or 0.5 / config.embed_size,
        "neg_pool": config.neg_pool or default_pool(config, window),
        "win_size": window,
        "sample_workers": config.sample_workers or -(-threads // 8),
    }
    if (settled["engine"], config.table_dtype) == ("program", "float16"):
        raise UserError(
            "table_dtype=float16 needs stochastic rounding, which Paddle's operators lack. Set "
            "engine=fused, which on a GPU needs CuPy, or table_dtype=float32."
        )
    if config.model == "node2vec":
        settled |= {"p": config.p or 1.0, "q": config.q or 1.0}
    if config.model == "line":
        settled["order"] = config.order or "both"
    return config.resolved(ResolvedSkipGram, **settled)


def _engine(wanted: str, group: Group) -> str:
    """Ranks on other hosts may lack CuPy, and all must take the same engine."""
    if wanted != "auto":
        return wanted
    if group.device == "cpu":
        return "fused"
    obstacle = next(filter(None, group.gather_json(cuda.obstacle())), None)
    if obstacle:
        log.info("engine=auto takes the program, and not the faster fused engine: %s.", obstacle)
        return "program"
    return "fused"


def settle_batch_size(config: ResolvedSkipGram, graph: Graph, ranks: int) -> ResolvedSkipGram:
    """A synchronous step moves a row only so far, so a few such steps leave it near its start."""
    by_columns = config.sharding == "columns" or (
        config.sharding == "auto" and config.deterministic
    )
    copies = 1 if by_columns else ranks
    # Ranks that train apart each take a whole batch, or they would only share the same calls.
    apart = min(copies, graph.num_nodes // _NODES_A_WHOLE_BATCH)
    if apart > 1:
        return config.changed(batch_size=apart * config.batch_size)
    if config.sharding == "auto" and is_short_and_plain(config):
        copies = 1  # such a run goes by columns, unless its tables are large
    is_lock_free = (config.engine, config.device) == ("fused", "cpu") and copies == ranks
    if (is_lock_free and not config.deterministic) or config.smooths or config.init_from:
        return config
    if not 0 < config.epoch * count_steps(graph.num_nodes, config.batch_size) < _FEWEST_STEPS:
        return config
    walks_a_copy = config.epoch * graph.num_nodes // (_FEWEST_STEPS * copies)
    return config.changed(batch_size=copies * max(1, walks_a_copy))


def settle_metapaths(config: ResolvedSkipGram, graph: Graph) -> ResolvedSkipGram:
    if config.model != "metapath2vec" or config.metapaths:
        return config
    from pgl_dist.sampling.metapaths import MetapathSchema

    return config.changed(metapaths=MetapathSchema(graph).default_metapaths())


def settle_smoothing(config: ResolvedSkipGram) -> ResolvedSkipGram:
    """A run's config has rounds only if it smooths."""
    if not config.smooths:
        rounds = 0 if config.smooth_rounds == 0 else None
        return config.changed(
            propagate=False, smooth_rounds=rounds, smooth_hops=None, smooth_detail=None
        )
    return config.changed(propagate=True, smooth_rounds=config.smooth_rounds or "auto")


def make_sampler(
    graph: Graph, config: ResolvedSkipGram, around: np.ndarray | None = None
) -> TileSampler:
    """With `around`, walks start only at those rows, unless none of them can begin one."""
    if config.model == "line":
        from pgl_dist.models.skipgram.samplers.line import LineSampler

        return LineSampler(graph, config, around)
    if config.model == "metapath2vec":
        from pgl_dist.models.skipgram.samplers.metapath import MetapathSampler

        return MetapathSampler(graph, config, around)
    return DeepWalkSampler(graph, config, around)
