"""Adds new rows to a graph. Its old nodes keep their order, and the new ones go between them."""

from dataclasses import dataclass, replace

import numpy as np

from pgl_dist._native.graph import gather
from pgl_dist.data.assemble import pairs_without_edge
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.notes import counted, note
from pgl_dist.data.ratings import dislike_relations, disliked_rows, usual_threshold
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.typed import node_types
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import (
    Graph,
    arc_places,
    arc_sources,
    build_graph,
    has_arcs,
    link_keys,
    pair_keys,
    with_arcs,
    with_num_edges,
)
from pgl_dist.graph.ids import NodeIds, number_nodes
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.graph.relations import with_records

_MOST = 0.9  # a share of pairs that a new day's rows do not reach by chance


@dataclass(frozen=True)
class Grown:
    graph: Graph
    rows: np.ndarray  # int32: the row in `graph` of each old row
    added: Graph  # of the same nodes: the new edges, and the weight that old ones have gained
    is_same: bool  # as before, since it had every row


def grow(
    old: Graph,
    raw: RawGraph,
    where: str,
    features: ByNode | None = None,
    tested: np.ndarray | None = None,
) -> Grown:
    """`raw` is later than all of the graph. So it takes a dislike back, or dislikes an old edge.

    `tested` [n, 2] are the pairs of the old run's link test, which `raw` may give once more.
    """
    layout = old.spec.get("edges", {})
    threshold = layout.get("min_rating")
    if threshold is None:
        threshold = usual_threshold(raw.ratings, where)
    stated = layout.get("dislike_relations")
    raw = replace(raw, directed=old.directed)
    disliked = disliked_rows(raw, threshold, dislike_relations(raw, stated))

    described = [features.ids] if features and features.adds_nodes else []
    ids, (rows, sources, targets, *_) = number_nodes(
        [old.ids.values, raw.sources, raw.targets, *described]
    )
    graph = _renumbered(old, ids, rows)
    if old.feature_matrix is not None or features:
        from pgl_dist.data.nodes.later_features import with_later_features

        graph = with_later_features(graph, old, rows, features)
    given = EdgeRecords(sources, targets, raw.weights, times=raw.times)
    if graph.records is not None and raw.relations is not None:
        names = from_texts(graph.records.relation_names)
        relations, (old_places, places) = number_nodes([names, raw.relations])
        given = replace(given, relations=places, relation_names=tuple(relations))
        renamed = replace(graph.records, relations=old_places[graph.records.relations])
        graph = replace(graph, records=replace(renamed, relation_names=given.relation_names))
    dislikes = np.column_stack([sources, targets])[disliked]
    if len(dislikes):
        graph = _without_pairs(graph, dislikes)
    liked = given.take(~disliked)
    if liked.weights is None or liked.times is not None:
        fresh = liked.take(~_are_known(liked, graph))
    elif tested is not None:
        fresh = liked.take(~_repeat_the_test(liked, graph, rows[tested]))
    else:  # without a time, a weight adds to its edge's
        fresh = liked
    if 0 < len(fresh) < len(liked):
        note(f"{where}: the run has {counted(len(liked) - len(fresh), 'row')} of these already.")
    added = build_graph(ids, fresh.sources, fresh.targets, fresh.weights, directed=old.directed)
    if graph.records is None:
        graph = _with_edges(graph, added)
    else:
        graph = with_records(graph, _joined(graph.records, fresh))
    if graph.weights is not None and np.isinf(graph.weights.max(initial=0)):
        raise UserError(f"{where}: an edge's weights add up to more than float32 holds.")
    edges = graph.num_edges
    if not edges:
        raise UserError(f"{where}: its dislikes leave the run no edge.")
    had_dislikes = 0 if old.dislikes is None else len(old.dislikes)
    if had_dislikes or len(dislikes):
        every = np.concatenate([rows[old.dislikes], dislikes]) if had_dislikes else dislikes
        graph = replace(graph, dislikes=pairs_without_edge(graph, *every.T))
    has_dislikes = 0 if graph.dislikes is None else len(graph.dislikes)
    is_same = not len(fresh) and has_dislikes == had_dislikes and len(ids) == len(rows)
    return Grown(with_num_edges(graph, edges), rows, added, is_same)


def _renumbered(old: Graph, ids: NodeIds, rows: np.ndarray) -> Graph:
    """The old edges and labels, among all the nodes."""
    if (rows[1:] > rows[:-1]).all():
        offsets = np.zeros(len(ids) + 1, np.int64)
        offsets[1:][rows] = old.outdegree()
        neighbors = old.neighbors
        if rows[-1] >= len(rows):  # or all the new ids come last, as serial numbers do
            neighbors = gather(rows, neighbors, default_threads())
        graph = Graph(ids, offsets.cumsum(), neighbors, old.weights, old.directed)
    else:  # as when the first id that is no integer makes them all sort as text
        ends = rows[arc_sources(old)], rows[old.neighbors]
        graph = replace(build_graph(ids, *ends, old.weights, directed=True), directed=old.directed)
    records, labels, split = old.records, old.labels, old.split
    if records is not None:
        records = replace(records, sources=rows[records.sources], targets=rows[records.targets])
    if labels:
        none = {"f": np.nan, "b": False}.get(labels.values.dtype.kind, -1)
        values = np.full((len(ids), *labels.values.shape[1:]), none, labels.values.dtype)
        values[rows] = labels.values
        labels = Labels(values, labels.classes)
    if split:
        split = Split(*(np.sort(rows[part]) for part in vars(split).values()))
    types = old.types and node_types(ids, old.types.names)
    graph = replace(graph, spec=old.spec, source_runs=old.source_runs, types=types)
    return replace(graph, records=records, labels=labels, split=split)


def _without_pairs(graph: Graph, pairs: np.ndarray) -> Graph:
    gone = link_keys(*pairs.T, ordered=graph.directed)

    def kept(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ~np.isin(link_keys(sources, targets, ordered=graph.directed), gone)

    records = graph.records
    if records is not None:
        graph = replace(graph, records=records.take(kept(records.sources, records.targets)))
    return with_arcs(graph, kept(arc_sources(graph), graph.neighbors))


def _are_known(given: EdgeRecords, graph: Graph) -> np.ndarray:
    """A mask of the rows that the graph has, with all their facts."""
    known = has_arcs(graph, given.sources, given.targets)
    if graph.records is None or not known.any():
        return known
    again = given.take(known)
    pairs = pair_keys(graph.records.sources, graph.records.targets)
    stored = graph.records.take(np.isin(pairs, pair_keys(again.sources, again.targets)))
    events = np.column_stack(list(_joined(stored, again).to_arrays().values())).astype(np.float64)
    codes = np.unique(events, axis=0, return_inverse=True)[1].ravel()
    known[known] = np.isin(codes[len(stored) :], codes[: len(stored)])
    return known


def _repeat_the_test(given: EdgeRecords, graph: Graph, tested: np.ndarray) -> np.ndarray:
    """A mask of the weighted rows without times that the graph has as held-out edges.

    One row cannot tell a repeat from a further purchase. So they must be nearly all of the test, or
    nearly all of the rows.
    """
    assert given.weights is not None and graph.weights is not None
    keys = link_keys(given.sources, given.targets, ordered=graph.directed)
    pairs, pair_of_row = np.unique(keys, return_inverse=True)
    if graph.records is None:
        places, repeats = arc_places(graph, given.sources, given.targets)
        sums = np.bincount(pair_of_row, given.weights)[pair_of_row]
        repeats[repeats] = np.isclose(sums[repeats], graph.weights[places[repeats]])
    else:
        repeats = _are_known(given, graph)
    # A pair is held out in both directions.
    test_pairs = np.unique(link_keys(*tested.T))
    repeats &= np.isin(link_keys(given.sources, given.targets), test_pairs)
    count = len(np.unique(pair_of_row[repeats]))
    return np.asarray(repeats & (count >= _MOST * min(len(pairs), len(test_pairs))))


def _joined(first: EdgeRecords, second: EdgeRecords) -> EdgeRecords:
    later = second.to_arrays()
    arrays = {name: np.concatenate([own, later[name]]) for name, own in first.to_arrays().items()}
    joined = EdgeRecords.from_arrays(arrays, first.relation_names)
    assert joined is not None
    return joined


def _with_edges(graph: Graph, added: Graph) -> Graph:
    """Puts each arc in its place, which is far quicker than sorting them all again."""
    sources = arc_sources(added)
    places, is_there = arc_places(graph, sources, added.neighbors)
    is_new = ~is_there
    weights = graph.weights
    if weights is not None and added.weights is not None:
        weights = weights.copy()
        with np.errstate(over="ignore"):
            weights[places[is_there]] += added.weights[is_there]
        weights = np.insert(weights, places[is_new], added.weights[is_new])
    offsets = graph.offsets.copy()
    offsets[1:] += np.bincount(sources[is_new], minlength=graph.num_nodes).cumsum()
    neighbors = np.insert(graph.neighbors, places[is_new], added.neighbors[is_new])
    return replace(graph, offsets=offsets, neighbors=neighbors, weights=weights)
