"""Before a job trains, refuses the keys and the data from which it would learn little."""

import logging
import math
from collections.abc import Collection

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.sampling.tiles import TileSampler, walk_lengths

log = logging.getLogger(__name__)

GNN_KEYS = (
    "features",
    "feature_columns",
    "category_columns",
    "missing_features",
    "normalize_features",
    "split",
    "split_seed",
    "task",
)
_SMALLEST_RANGE = 1e-12
_TRIAL_WALKS = 2000
_FEWEST_STEPS = 2  # with fewer in an average walk, no two nodes meet through a third
_FEWEST_STEPS_AN_ARC = 2  # over the whole run, for tables that are used without smoothing


def untrained_loss(config: ResolvedSkipGram) -> float:
    """The loss of a pair and its negatives while every logit is 0."""
    return (1 + config.neg_num * config.neg_weight) * math.log(2)


def check_keys(
    config: ResolvedSkipGram, typed_keys: Collection[str], loading_keys: Collection[str]
) -> None:
    """The two sets of keys are those of `Inputs`."""
    for name in GNN_KEYS:
        is_set = getattr(config, name) not in (False, type(config).model_fields[name].default)
        if is_set or name in loading_keys:
            raise UserError(
                f"{name} has no effect on model={config.model}, which learns from the edges alone. "
                "Remove it, or train a GNN. The vectors are scored by labels= and holdout=."
            )
    for name in ("smooth_rounds", "smooth_hops", "smooth_detail", "link_score"):
        is_given = name in typed_keys and config.is_set(name) and getattr(config, name)
        if is_given and not config.smooths:
            raise UserError(f"{name} has no effect, since smoothing is turned off. Remove it.")
    if (config.time_column or "time_column" in loading_keys) and not config.uses_times:
        raise UserError(
            f"model={config.model} uses time_column only to hold edges out. Add holdout=0.2 "
            "holdout_by=time, or remove it. weighted=false keeps times from being read as weights."
        )
    if config.init_range < _SMALLEST_RANGE and not config.init_from:
        raise UserError(
            f"init_range={config.init_range:g} starts the vectors so near zero that they stay zero "
            "or all grow alike. Remove that key."
        )


def check_walks(
    graph: Graph, sampler: TileSampler, config: ResolvedSkipGram, typed_keys: Collection[str]
) -> ResolvedSkipGram:
    """Returns the config, with smoothing turned on if only that can give good vectors."""
    _check_edges(graph)
    if config.smooths or config.init_from:
        return config
    if config.model != "line" and _walks_end_at_once(graph, sampler, config):
        if not graph.directed:
            raise UserError(
                "Most walks end at once, since they find no neighbour of the next type, so the "
                "vectors would learn little. Change metapaths, or set propagate=true."
            )
        problem = "Most walks end at once, at nodes with no edge out"
        if config.propagate is False or config.smooth_rounds == 0:
            raise UserError(
                f"{problem}, so the plain tables would learn little. Set directed=false, or "
                "propagate=true smooth_rounds=auto."
            )
        log.info("%s, so the vectors are smoothed, with edges counting both ways.", problem)
        return config.changed(propagate=True)
    # The walks were chosen for smoothing, which has then been turned off.
    if config.smooth_rounds is not None and "epoch" not in typed_keys:
        steps = config.epoch * len(sampler.starts) * (config.walk_len - 1)
        if steps < _FEWEST_STEPS_AN_ARC * len(graph.neighbors):
            raise UserError(
                f"Without smoothing, epoch={config.epoch} walks too few of this graph's edges for "
                f"good vectors. Add: epoch={max(40, 2 * config.epoch)} learning_rate=0.05"
            )
    return config


def _check_edges(graph: Graph) -> None:
    if graph.weights is not None and not graph.weights.any():
        raise UserError("Every edge has weight 0. Set weighted=false to ignore weights.")
    if len(graph.neighbors) > graph.num_nodes:  # then some are no loops
        return
    degrees = graph.outdegree()
    if degrees.max() == 1 and np.array_equal(graph.neighbors, np.flatnonzero(degrees)):
        raise UserError(
            "Every edge leads from a node to itself, so the vectors would learn nothing. If both "
            "ends were read from columns with the same ids, set columns=[SOURCE,TARGET]."
        )


def _walks_end_at_once(graph: Graph, sampler: TileSampler, config: ResolvedSkipGram) -> bool:
    """Tries some walks on the host, wherever the engine draws its own."""
    if not graph.directed and config.model != "metapath2vec":
        return False
    starts = sampler.starts if config.model == "metapath2vec" else np.flatnonzero(graph.outdegree())
    starts = starts[:: max(1, len(starts) // _TRIAL_WALKS)].astype(np.int32)
    steps = walk_lengths(sampler.walk(starts, np.arange(len(starts)), 0)) - 1
    mean = steps[steps > 0].mean() if steps.any() else 0
    return bool(mean < _FEWEST_STEPS and mean <= (config.walk_len - 1) / 2)
