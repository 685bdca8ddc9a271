"""The one hold-out of all trainers: which pairs are tested, and what training keeps of them."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgl_dist.config.data import IN_PYTHON
from pgl_dist.config.links import LinkKeys
from pgl_dist.data.pairs import read_rows, rows_of_typed
from pgl_dist.data.spec import dialect_keys
from pgl_dist.errors import UserError
from pgl_dist.evaluation.held_out import HeldOut
from pgl_dist.evaluation.links import (
    CANDIDATES,
    MOST_EDGES,
    LinkTest,
    draw_test,
)
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph, arc_sources, link_keys, pair_keys, with_arcs
from pgl_dist.graph.id_hashes import draws, id_hashes, pair_hashes
from pgl_dist.graph.relations import with_records
from pgl_dist.ranking.relation import Relation, choose_relation, within
from pgl_dist.sampling.keys import generator, stream_key

log = logging.getLogger(__name__)

_HOW = {
    "random": "a share of {holdout} of the linked pairs, chosen by a hash of their ids",
    "time": "the share of {holdout} of the pairs that were linked last, with no training edge "
    "from after that one cut-off",
    "latest": "the latest share of {holdout} of each source's edges",
}


@dataclass(frozen=True)
class Choice:
    """Some edges to hold out of a relation's graph."""

    arcs: np.ndarray  # int32 [n, 2]. A target that is no node is -1.
    cut_off: float = np.inf  # training has no edge of this time or a later one
    times: np.ndarray | None = None  # by arc, for those that come from a file with times

    def take(self, chosen: np.ndarray) -> "Choice":
        times = None if self.times is None else self.times[chosen]
        return Choice(self.arcs[chosen], self.cut_off, times)

    def between_nodes(self) -> "Choice":
        return self.take(self.arcs[:, 1] >= 0)


def hold_out(
    graph: Graph,
    config: LinkKeys,
    seen: Seen,
    begun: HeldOut | None = None,
    valid_share: float = 0.0,
    table: Any = None,
) -> HeldOut:
    """Splits `graph` as a whole run's `config` says. Nothing that `seen` marks is scored.

    `begun` is `Inputs.held_out`. `valid_share` is of the edges that the test leaves. `table`
    stands for the file `test_edges`.
    """
    if begun:
        return begun
    keys = config.model_dump()
    if not (config.holds_edges_out or valid_share):
        if config.target_relation:
            choose_relation(graph, keys)  # a misspelt one is refused before training
        return HeldOut(graph, graph)
    relation = choose_relation(graph, keys)
    test = valid = None
    known = relation
    left_out = 0
    if config.holds_edges_out:
        if config.test_edges:
            chosen = listed_edges(relation, keys, table)
        else:
            chosen = _choose(relation, keys, "holdout", config.holdout)
        test = _unseen(chosen, graph, seen)
        if not _count_pairs(test):
            raise _all_seen(seen, keys)
        left_out = _count_pairs(chosen) - _count_pairs(test)
        known = without(relation, test)

    trained_on = known
    if valid_share:
        share = min(valid_share, MOST_EDGES / known.graph.num_edges)
        chosen = _choose(known, keys, "valid_holdout", share)
        valid = _unseen(chosen, graph, seen)
        if 2 * len(valid.arcs) >= len(chosen.arcs):
            trained_on = without(known, valid)
        else:  # the inputs have left only the test's pairs unseen
            valid, test = _share_test(test, graph, keys, seen, share)
            known = without(relation, test)

    def drawn(choice: Choice | None, purpose: str, left: Relation) -> LinkTest | None:
        if choice is None:
            return None
        return draw_test(graph, choice.arcs, relation, generator(keys["seed"], purpose), left.graph)

    log.info("Training sees %s edges; the rest are held out.", f"{trained_on.graph.num_edges:,}")
    protocol = {"links": _protocol(test, keys, seen, left_out)} if test else {}
    return HeldOut(
        known.graph,
        trained_on.graph,
        drawn(test, "holdout", known),
        drawn(valid, "valid_holdout", trained_on),
        protocol,
        is_later=test is None or _is_later(test, known, config),
    )


def _is_later(test: Choice, known: Relation, config: LinkKeys) -> bool:
    """Whether the test follows all of training. Listed edges without times are taken to."""
    records = known.graph.records
    if config.holdout:
        return config.holdout_by == "time"
    if test.times is None or records is None or records.times is None:
        return True
    return bool(np.median(test.times) >= np.quantile(records.times, 0.99))


def random_edges(
    relation: Relation, share: float, key: int, *, of_any_type: bool = False
) -> Choice:
    """The arcs of each pair whose hash falls in that share, of one pair at least and not of all."""
    graph = relation.own_graph
    sources, targets = arc_sources(graph), graph.neighbors
    proper = sources != targets
    if not of_any_type:
        proper &= relation.holds(sources, targets)
    sources, targets, hashes = sources[proper], targets[proper], id_hashes(graph.ids)
    places = draws(pair_hashes(hashes[sources], hashes[targets]), key)
    held = (places < share) | (places == places.min(initial=1))
    held &= places < places.max(initial=0)
    return Choice(np.column_stack([sources[held], targets[held]]))


def latest_edges(relation: Relation, share: float) -> Choice:
    """That share of each source's edges, the latest ones.

    A source gives at least one and keeps at least one, so one with a single target gives none.
    """
    edges, _ = _first_events(relation)
    edges = edges[np.argsort(edges[:, 0], kind="stable")]
    sizes = np.bincount(edges[:, 0])
    counts = np.minimum(np.maximum(np.round(share * sizes), 1), sizes - 1)
    return Choice(edges[np.arange(len(edges)) >= (np.cumsum(sizes) - counts)[edges[:, 0]]])


def without(relation: Relation, choice: Choice) -> Relation:
    """The same relation, in a graph that has nothing of those pairs but their earlier events.

    Those are edges of other relations, and arcs the other way, from before the held-out edge.
    """
    graph, choice = relation.graph, choice.between_nodes()
    records = graph.records
    pairs = link_keys(*choice.arcs.T)
    if records is None:
        every = link_keys(arc_sources(graph), graph.neighbors)
        graph = with_arcs(graph, ~np.isin(every, pairs))
    else:
        kept = ~np.isin(link_keys(records.sources, records.targets), pairs)
        if records.times is not None:
            kept[~kept] = _are_earlier(records.take(~kept), choice, relation)
            kept &= records.times < choice.cut_off
        graph = with_records(graph, records.take(kept))
    if not graph.num_edges:
        raise UserError("Every edge is held out, so none is left to train on. Hold fewer out.")
    return replace(relation, graph=graph)


def _are_earlier(records: EdgeRecords, choice: Choice, relation: Relation) -> np.ndarray:
    """Which of the held pairs' records come before the held-out edge, if its time is known."""
    directed = relation.graph.directed
    sources, targets = choice.arcs.T
    held = np.isin(
        link_keys(records.sources, records.targets, ordered=directed),
        link_keys(sources, targets, ordered=directed),
    )
    if relation.label is not None:
        held &= records.in_relations([relation.label])
    pairs, pair_of_arc = np.unique(link_keys(sources, targets), return_inverse=True)
    pair_of_record = np.searchsorted(pairs, link_keys(records.sources, records.targets))
    times, firsts = np.asarray(records.times), np.full(len(pairs), np.nan)
    np.fmin.at(firsts, pair_of_record[held], times[held])
    if choice.times is not None:
        np.fmin.at(firsts, pair_of_arc, choice.times)
    return np.asarray(times < firsts[pair_of_record])


def _choose(relation: Relation, keys: Mapping[str, Any], name: str, share: float) -> Choice:
    """`name` is the key that asks for the `share`."""
    if keys["holdout_by"] == "random":
        key = stream_key(keys["seed"], name)
        choice = random_edges(relation, share, key, of_any_type=not keys["target_relation"])
        cause = "the graph has fewer than two"
    elif keys["holdout_by"] == "latest":
        choice = latest_edges(relation, share)
        cause = "no source has two targets"
    else:
        choice = last_edges(relation, share)
        cause = "all have the same time"
    if not len(choice.arcs):
        raise UserError(f"{name}: no edges can be held out, since {cause}. Set {name}=0.")
    return choice


def last_edges(relation: Relation, share: float) -> Choice:
    """The pairs from one cut-off on. It lies between two times, as near to the share as it can."""
    edges, times = _first_events(relation)
    cuts = np.flatnonzero(np.diff(times)) + 1
    if not len(cuts):
        return Choice(edges[:0])
    cut = cuts[np.abs(cuts - (1 - share) * len(edges)).argmin()]
    arcs = edges[cut:]
    if not relation.graph.directed and relation.sources == relation.targets:
        arcs = np.concatenate([arcs, arcs[:, ::-1]])
    return Choice(arcs, float(times[cut]))


def _first_events(relation: Relation) -> tuple[np.ndarray, np.ndarray]:
    """The relation's edges [n, 2] and when each first occurs, by time and then by line."""
    graph, records = relation.graph, relation.own_graph.records
    if records is None or records.times is None:
        raise UserError("holdout_by needs each edge's time. Name its column in time_column=.")
    order = np.argsort(records.times, kind="stable")
    edges = np.column_stack([records.sources, records.targets])[order]
    if not graph.directed:
        backwards = ~relation.holds(*edges.T)
        edges[backwards] = edges[backwards, ::-1]
    own = np.flatnonzero(relation.holds(*edges.T) & (edges[:, 0] != edges[:, 1]))
    pairs = link_keys(edges[own, 0], edges[own, 1], ordered=graph.directed)
    firsts = own[np.sort(np.unique(pairs, return_index=True)[1])]
    return edges[firsts], records.times[order[firsts]]


def _unseen(choice: Choice, graph: Graph, seen: Seen) -> Choice:
    return choice.take(~seen.edges(graph.ids, choice.arcs))


def _share_test(
    test: Choice | None, graph: Graph, keys: Mapping[str, Any], seen: Seen, share: float
) -> tuple[Choice, Choice]:
    """Validation and test pairs, both from `test`, in the ratio of their shares."""
    if test and keys["holdout"]:
        ends = id_hashes(graph.ids)[test.arcs]
        places = draws(pair_hashes(ends[:, 0], ends[:, 1]), stream_key(keys["seed"], "shared test"))
        validates = places < share / (share + keys["holdout"])
        if validates.any() and not validates.all():
            return test.take(validates), test.take(~validates)
    raise UserError(
        f"The run {seen.runs}, which this job builds on, has trained on the edges that it would "
        "validate on. Train without validation: valid_holdout=0 patience=null."
    )


def _all_seen(seen: Seen, keys: Mapping[str, Any]) -> UserError:
    names = ("holdout", "holdout_by", "test_edges", "target_relation")
    same = " ".join(f"{name}={keys[name]}" for name in names if keys[name])
    return UserError(
        f"The run {seen.runs}, which this job builds on, has trained on all of its test edges, so "
        f"their scores would be too high. Train that run again with: {same} seed={keys['seed']}. "
        "Or score no links here: holdout=0 test_edges=null."
    )


def _count_pairs(choice: Choice) -> int:
    return len(np.unique(link_keys(*choice.between_nodes().arcs.T)))


def _protocol(test: Choice, keys: Mapping[str, Any], seen: Seen, left_out: int) -> str:
    how = "the rows of {test_edges}" if keys["test_edges"] else _HOW[keys["holdout_by"]]
    text = (
        f"{_count_pairs(test):,} test pairs, from {how.format_map(keys)}. They are scored "
        f"by the model's own score: auc against uniform non-edges, mrr and hits among {CANDIDATES} "
        "of them, and recall and NDCG among all targets."
    )
    if left_out:
        note = f"{left_out:,} held-out pairs are not scored, since {seen.runs} trained on them."
        log.warning("%s", note)
        text += f" {note}"
    return text


def listed_edges(
    relation: Relation,
    keys: Mapping[str, Any],
    table: Any = None,
    reading: Mapping[str, Any] | None = None,
) -> Choice:
    """The rows of `test_edges`, or of `table`, that show interest in the relation, without repeats.

    `reading` has keys that describe them, which come before the job's.
    """
    source, graph = keys["test_edges"] if table is None else table, relation.graph
    if table is None and source == IN_PYTHON:
        raise UserError("test_edges was a table in Python, which no config holds. Give it again.")
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "test_edges"
    ids, types = graph.ids, (relation.source_type, relation.target_type)
    dialect = graph.spec.get("edges", {}).get("dialect", {}) | dialect_keys(keys)
    rows = read_rows(source, graph.spec, dialect | dict(reading or {}), types, relation.label)
    sources = rows_of_typed(ids, rows.sources, relation.source_type)
    targets = rows_of_typed(ids, rows.targets, relation.target_type)
    wanted = rows.in_relation & rows.liked
    if graph.dislikes is not None:
        wanted &= ~np.isin(pair_keys(sources, targets), pair_keys(*graph.dislikes.T))
    if not wanted.any():
        raise UserError(
            f"{path}: each row is a dislike, or has another relation than {relation.name}, so "
            "there is no edge to score."
        )
    known = wanted & within(sources, relation.sources)
    new = known & ~within(targets, relation.targets)
    found = known & ~new & (sources != targets)
    if not found.any():
        raise UserError(
            f"{path}: no row is a pair of the graph's nodes. Its first is '{rows.sources[0]}', "
            f"'{rows.targets[0]}', and the graph has ids such as '{ids[relation.sources[0]]}' and "
            f"'{ids[relation.targets[-1]]}'. Give a table of `source, target` rows."
        )
    if new.any() or (wanted != known).any():
        log.warning(
            "%s: %s rows have a source that is not in the graph, and are not scored. %s have such "
            "a target, and count as misses.",
            path,
            f"{(wanted != known).sum():,}",
            f"{new.sum():,}",
        )
    # Unknown targets get rows of their own for a moment, so that only true repeats are merged.
    codes = rows.targets.cast("large_string").dictionary_encode().indices.to_numpy()
    pairs = pair_keys(sources, np.where(new, len(ids) + codes.astype(np.int64), targets))
    order = np.flatnonzero(found | new)
    if rows.times is not None:
        order = order[np.argsort(rows.times[order], kind="stable")]
    firsts = order[np.unique(pairs[order], return_index=True)[1]]
    arcs = np.column_stack([sources, np.where(new, -1, targets)])[firsts].astype(np.int32)
    return Choice(arcs, times=None if rows.times is None else rows.times[firsts])
