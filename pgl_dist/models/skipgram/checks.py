"""Warns, before an embedding job trains, about data and keys from which it would learn little."""

import logging
import math
import zlib

import numpy as np

from pgl_dist.distributed.agreement import require_same_data
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.sampling.heavy import RESCALE, warn_if_few_take_all
from pgl_dist.sampling.negatives import DEGREE_POWER
from pgl_dist.sampling.tiles import TileSampler, walk_lengths

log = logging.getLogger(__name__)

# The data keys that every trainer takes, and why this one has no use for them.
_UNUSED_KEYS = {
    "split": "its scores use fixed splits of all labelled nodes",
    "features": "it learns from the edges alone",
    "normalize_features": "it learns from the edges alone",
}
_TRIAL_WALKS = 2000
_FEWEST_STEPS = 2  # with fewer in an average walk, no two nodes meet through a third
_MOST_SINKS = 0.25  # of the linked nodes, for LINE
_SMALLEST_RANGE = 1e-12
_FEWEST_PLAIN_STEPS = 200  # walked from each node, for tables that are used without smoothing


def untrained_loss(config: ResolvedSkipGram) -> float:
    """The loss of a pair and its negatives while every logit is 0."""
    return (1 + config.neg_num * config.neg_weight) * math.log(2)


def check_job(graph: Graph, sampler: TileSampler, config: ResolvedSkipGram, group: Group) -> None:
    """Call it on every rank."""
    if group.size > 1:  # the run's fingerprint leaves the labels out, since only scores use them
        labels = graph.labels and zlib.crc32(np.ascontiguousarray(graph.labels.values).data)
        require_same_data(group, labels, "labels")
    if group.rank == 0:
        _check_keys(config)
        if config.epoch:
            _check_loops(graph)
            _check_weights(graph, config)
            if config.model == "line":
                _check_sinks(graph, config)
            else:
                _check_walks(graph, sampler, config)
    group.wait()


def _check_keys(config: ResolvedSkipGram) -> None:
    if config.task == "link":
        log.warning("task=link is for GNNs, and has no effect here. Set holdout to score links.")
    for name, reason in _UNUSED_KEYS.items():
        if getattr(config, name):
            log.warning("%s has no effect on model=%s: %s.", name, config.model, reason)
    if config.init_range < _SMALLEST_RANGE and not config.init_from:
        log.warning(
            "init_range=%g starts the vectors so near zero that they stay zero or all grow alike. "
            "Remove that key.",
            config.init_range,
        )
    few_walks = 0 < config.epoch * config.walk_len < _FEWEST_PLAIN_STEPS and not config.init_from
    if few_walks and config.smooth_rounds and not config.propagate:
        log.warning(
            "propagate=false turns the smoothing rounds off, and without them epoch=%d gives poor "
            "vectors. Set epoch=40, or propagate=true.",
            config.epoch,
        )


def _check_loops(graph: Graph) -> None:
    degrees = graph.outdegree()
    if degrees.max() == 1 and np.array_equal(graph.neighbors, np.flatnonzero(degrees)):
        log.warning(
            "Every edge leads from a node to itself, so the vectors learn nothing. If both ends "
            "were read from columns with the same ids, set columns=[SOURCE,TARGET]."
        )


def _check_weights(graph: Graph, config: ResolvedSkipGram) -> None:
    if graph.weights is None or not len(graph.weights):
        return
    arc = int(graph.weights.argmax())
    source = int(np.searchsorted(graph.offsets, arc, side="right")) - 1
    advice = (
        f"The heaviest is '{graph.ids[source]}' to '{graph.ids[int(graph.neighbors[arc])]}', with "
        f"{graph.weights[arc]:g}. {RESCALE}"
    )
    if config.model == "line":
        warn_if_few_take_all(out_weight(graph), 1, "samples", f"{advice}.")
    elif config.neg_sample_type == "outdegree":
        advice += " or neg_sample_type=average."
        warn_if_few_take_all(out_weight(graph), DEGREE_POWER, "negatives", advice)


def _check_walks(graph: Graph, sampler: TileSampler, config: ResolvedSkipGram) -> None:
    """Tries some walks on the host, wherever the engine draws its own."""
    items = np.arange(0, len(sampler.starts), max(1, len(sampler.starts) // _TRIAL_WALKS))
    steps = walk_lengths(sampler.walk(sampler.starts[items], items, 0)) - 1
    mean = steps[steps > 0].mean() if steps.any() else 0  # lone nodes have a note of their own
    if mean >= min(_FEWEST_STEPS, (config.walk_len - 1) / 2 + 0.01):
        return
    if graph.directed:
        cause = "they reach nodes with no edge out. Set directed=false"
    elif config.model == "metapath2vec":
        cause = "they find no neighbour of the next type. Check metapaths"
    else:
        cause = "the nodes have no edges with a weight above 0. Check the data, or weighted=false"
    log.warning(
        "Walks end at once, after %.1f of %d steps on average, so the vectors learn little: %s.",
        *(mean, config.walk_len - 1, cause),
    )


def _check_sinks(graph: Graph, config: ResolvedSkipGram) -> None:
    if not graph.directed or config.order == "first":
        return
    reached = np.zeros(graph.num_nodes, bool)
    reached[graph.neighbors] = True
    leaves = graph.outdegree() > 0
    if (sinks := int((reached & ~leaves).sum())) > _MOST_SINKS * (reached | leaves).sum():
        log.warning(
            "%s nodes have no edge out, so LINE's second order never trains their vectors. "
            "Set directed=false or order=first.",
            f"{sinks:,}",
        )
