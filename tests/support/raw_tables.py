"""A small graph whose node table has blanks, categories and a long tail."""

import numpy as np
import pandas as pd

import pgl_dist


def edges_of(graph):
    sources = np.repeat(graph.nodes, graph.outdegree())
    return [
        (a, b) for a, b in zip(sources.tolist(), graph.neighbors.tolist(), strict=True) if a < b
    ]


def raw_table(seed=0, nodes=120):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": range(nodes),
            "age": np.where(random.random(nodes) < 0.2, np.nan, random.integers(18, 80, nodes)),
            "income": np.exp(random.normal(3, 1, nodes)).round(2),
            "city": random.choice(np.array(["Oslo", "北京", "007", None], object), nodes),
        }
    )


def raw_graph(table=None, *, bare=False, **keys):
    table = raw_table() if table is None else table
    graph = pgl_dist.generate_graph(nodes=len(table), classes=3)
    return pgl_dist.load_graph(
        edges_of(graph),
        features=None if bare else table,
        labels=graph.labels.values,
        split=[0.6, 0.2, 0.2],
        **keys,
    )
