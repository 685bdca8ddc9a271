"""Splits a graph into training edges and test edges, as the link keys say."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.config.links import LinkKeys
from pgl_dist.data.pairs import read_pairs, reading_keys, rows_of_typed
from pgl_dist.errors import UserError
from pgl_dist.evaluation.holdout import (
    LinkTest,
    arc_sources,
    held_count,
    hold_out,
    pair_keys,
    sampled_test,
    without_edges,
)
from pgl_dist.graph.graph import Graph
from pgl_dist.ranking.relation import Relation, choose_relation, within
from pgl_dist.sampling.keys import generator

log = logging.getLogger(__name__)


def split_edges(graph: Graph, config: LinkKeys) -> tuple[Graph, LinkTest | None]:
    """The graph to train on, and its test if the keys ask for one. `config` is a whole run's."""
    keys = config.model_dump()
    if not config.holds_edges_out:
        if config.target_relation:
            choose_relation(graph, keys)  # a misspelt one is refused before training
        return graph, None
    relation, seed = choose_relation(graph, keys), keys["seed"]
    if config.holdout and config.holdout_by == "random" and not config.target_relation:
        kept, test = hold_out(graph, config.holdout, seed)
        wanted = test.edges if test.wanted is None else test.wanted
        wanted = wanted[relation.holds(*wanted.T)]
    else:
        if config.test_edges:
            wanted = _listed_edges(Path(config.test_edges).expanduser(), relation, keys)
        elif config.holdout_by == "time":
            wanted = latest_edges(relation, config.holdout)
        else:
            wanted = random_edges(relation, config.holdout, generator(seed, "holdout"))
        edges = wanted[wanted[:, 1] >= 0]
        kept = without(relation, edges).graph
        test = sampled_test(graph, edges, seed)
    if not kept.num_edges:
        raise UserError("Every edge is a test edge, so none is left to train on. Hold fewer out.")
    if config.test_edges and (shared := graph.num_edges - kept.num_edges):
        log.warning("%s test edges are in the dataset too, and are left out of it.", f"{shared:,}")
    log.info("Training sees %s edges, and the rest are held out.", f"{kept.num_edges:,}")
    return kept, replace(test, wanted=wanted, relation=relation.name)


def without(relation: Relation, edges: np.ndarray) -> Relation:
    """The same relation, in a graph that lacks those of its edges."""
    graph = relation.graph
    kept = without_edges(graph, edges, both_ways=not graph.directed, label=relation.label)
    return replace(relation, graph=kept)


def random_edges(relation: Relation, fraction: float, random: np.random.Generator) -> np.ndarray:
    """int32 [n, 2]: a uniform share of the relation's pairs, with each of their arcs in it."""
    graph = relation.own_graph
    arcs = np.column_stack([arc_sources(graph), graph.neighbors])
    arcs = arcs[relation.holds(*arcs.T) & (arcs[:, 0] != arcs[:, 1])]
    pairs, pair_of_arc = np.unique(
        pair_keys(arcs[:, 0], arcs[:, 1], graph.num_nodes), return_inverse=True
    )
    held = random.permutation(len(pairs)) < held_count(fraction, len(pairs))
    return np.asarray(arcs[held[pair_of_arc]])


def latest_edges(relation: Relation, fraction: float) -> np.ndarray:
    """int32 [n, 2]: that share of each source's edges, the latest ones.

    A source gives at least one and keeps at least one, so one with a single target gives none.
    Of equal times, the later line is the later edge.
    """
    graph, records = relation.graph, relation.own_graph.records
    if records is None or records.times is None:
        raise UserError("holdout_by=time needs each edge's time. Name its column in time_column=.")
    edges = np.column_stack([records.sources, records.targets])
    if not graph.directed:
        backwards = ~relation.holds(*edges.T)
        edges[backwards] = edges[backwards, ::-1]
    edges = edges[np.argsort(records.times, kind="stable")]
    edges = edges[relation.holds(*edges.T) & (edges[:, 0] != edges[:, 1])]
    pairs = pair_keys(edges[:, 0], edges[:, 1], graph.num_nodes, ordered=graph.directed)
    edges = edges[np.sort(np.unique(pairs, return_index=True)[1])]  # a repeat is no new target
    edges = edges[np.argsort(edges[:, 0], kind="stable")]
    sizes = np.bincount(edges[:, 0])
    counts = np.minimum(np.maximum(np.round(fraction * sizes), 1), sizes - 1)
    latest = edges[np.arange(len(edges)) >= (np.cumsum(sizes) - counts)[edges[:, 0]]]
    if not len(latest):
        raise UserError("holdout_by=time: no source has two targets, so none can be held out.")
    return np.asarray(latest, np.int32)


def _listed_edges(path: Path, relation: Relation, keys: dict[str, object]) -> np.ndarray:
    """int32 [n, 2], without repeats. A target that is not in the graph is -1."""
    ids, types = relation.graph.ids, (relation.source_type, relation.target_type)
    columns = read_pairs(path, reading_keys(keys), types, relation.label)
    sources, targets = (rows_of_typed(ids, *end) for end in zip(columns, types, strict=True))
    known = within(sources, relation.sources)
    found = known & within(targets, relation.targets) & (sources != targets)
    if not found.any():
        raise UserError(
            f"{path}: no row is a pair of the graph's nodes. Its first is '{columns[0][0]}', "
            f"'{columns[1][0]}', and the graph has ids such as '{ids[relation.sources[0]]}' and "
            f"'{ids[relation.targets[-1]]}'. Give a table of `source, target` rows."
        )
    new = known & ~within(targets, relation.targets)
    if new.any() or not known.all():
        log.warning(
            "%s: %s rows have a source that is not in the graph, and are not scored. %s have such "
            "a target, and count as misses.",
            *(path, f"{(~known).sum():,}", f"{new.sum():,}"),
        )
    # Unknown targets get rows of their own for a moment, so that only true repeats are merged.
    codes = columns[1].cast("large_string").dictionary_encode().indices.to_numpy()
    targets = np.where(new, len(ids) + codes.astype(np.int64), targets)
    keys_of_pairs = np.unique((sources.astype(np.int64) << 32 | targets)[found | new])
    sources, targets = keys_of_pairs >> 32, keys_of_pairs & 0xFFFFFFFF
    return np.column_stack([sources, np.where(targets < len(ids), targets, -1)]).astype(np.int32)
