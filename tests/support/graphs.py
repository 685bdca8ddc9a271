"""Small graphs, and checks on samples from them."""

import numpy as np
from scipy.stats import chisquare

from pgl_dist.graph.graph import build_graph
from pgl_dist.graph.ids import NodeIds


def graph_of(edges, *, nodes=None, directed=False):
    """From (source, target) or (source, target, weight) rows. Ids equal rows."""
    columns = np.array(edges).T
    ids = NodeIds.counting(nodes or int(columns[:2].max()) + 1)
    return build_graph(ids, *columns, directed=directed)


def arcs_of(graph):
    """{(source id, target id): weight or None}."""
    sources = np.repeat(graph.nodes, graph.outdegree())
    weights = graph.weights.tolist() if graph.weighted else [None] * len(sources)
    arcs = zip(sources, graph.neighbors, weights, strict=True)
    return {(graph.ids[source], graph.ids[target]): weight for source, target, weight in arcs}


def assert_drawn_from(draws, weights):
    weights = np.asarray(weights, float)
    counts = np.bincount(np.ravel(draws), minlength=len(weights))
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * counts.sum()
    assert len(expected) == 1 or chisquare(counts[weights > 0], expected).pvalue > 1e-4
