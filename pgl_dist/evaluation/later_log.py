"""Scores a finished model on edges that came after it."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.evaluation.holdout import Choice, listed_edges
from pgl_dist.evaluation.links import draw_test, link_metrics
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.graph import has_arcs, link_keys
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import Reader, Scorer
from pgl_dist.sampling.keys import generator

log = logging.getLogger(__name__)


def score_later_log(
    edges: Any,
    reading: Mapping[str, Any],
    keys: Mapping[str, Any],
    relation: Relation,
    seen: Seen,
    vectors: Reader,
    scorer: Scorer,
) -> dict[str, float]:
    """`relation` has the edges that the run of `keys` trained on, and `seen` its inputs'."""
    graph, listed = relation.graph, listed_edges(relation, keys, edges, reading)
    is_known = seen.edges(graph.ids, listed.arcs)
    between_nodes = listed.arcs[:, 1] >= 0
    is_known[between_nodes] |= _are_known(listed.between_nodes(), relation)
    if is_known[between_nodes].all():
        raise UserError(
            "test_edges: the run has trained on all of these pairs, so none can be scored. Give a "
            "later log, or score the run from before the update that had them."
        )
    if is_known.any():
        counts = f"{is_known.sum():,} of the {len(is_known):,}"
        log.warning("%s test pairs are not scored, since the run has trained on them.", counts)
    test = draw_test(
        graph, listed.arcs[~is_known], relation, generator(keys["seed"], "holdout"), graph
    )
    return link_metrics(test, graph, vectors, scorer, default_threads())


def _are_known(choice: Choice, relation: Relation) -> np.ndarray:
    """A pair's other edges, such as a click before the purchase, give it away unless they are known
    to be earlier."""
    graph, (sources, targets) = relation.graph, choice.arcs.T
    linked = has_arcs(graph, sources, targets) | has_arcs(graph, targets, sources)
    records = graph.records
    if choice.times is None or records is None or records.times is None:
        return np.asarray(linked)
    pairs, places = np.unique(link_keys(sources, targets), return_inverse=True)
    stored = link_keys(records.sources, records.targets)
    own, lasts = np.isin(stored, pairs), np.full(len(pairs), -np.inf)
    np.maximum.at(lasts, np.searchsorted(pairs, stored[own]), records.times[own])
    return np.asarray(
        has_arcs(relation.own_graph, sources, targets) | (lasts[places] >= choice.times)
    )
