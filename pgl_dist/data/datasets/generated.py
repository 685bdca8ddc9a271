"""Seeded graphs with communities and uneven degrees, for offline use, tests and benchmarks."""

from dataclasses import replace
from typing import Any

import numpy as np

from pgl_dist.config.keys import Keys, check_keys, key
from pgl_dist.config.overrides import parse_overrides
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.graph.ids import MAX_NODES, NodeIds
from pgl_dist.graph.node_data import Labels, Split

_CHUNK = 1 << 22
# The node of rank r in its community is picked with a density of about r^(1/_SKEW - 1).
_SKEW = 2.0


class GeneratorKeys(Keys):
    nodes: int = key(2000, "Nodes, with ids from 0.", ge=2, le=MAX_NODES)
    edges: int | None = key(None, "Edges drawn, before repeats merge. Default: 10 a node.", ge=1)
    classes: int = key(8, "Communities. A node's label is its community.", ge=1)
    mixing: float = key(0.2, "The share of edges that ignore the communities.", ge=0, le=1)
    features: int = key(0, "Feature columns: the labels' centres plus noise.", ge=0)
    multi_label: bool = key(False, "Give half of the nodes a second, random label.")
    directed: bool = key(False, "Keep each edge's direction.")
    seed: int = key(0, "Seeds the graph.", ge=0)


def is_generated(dataset: str) -> bool:
    return dataset.lower().partition(":")[0] == "generated"


def generator_keys(dataset: str, directed: bool | None) -> GeneratorKeys:
    """From `generated` or `generated:nodes=1000,classes=4`."""
    keys = parse_overrides(filter(None, dataset.partition(":")[2].split(",")), texts=())
    direction = {} if directed is None else {"directed": directed}
    return check_keys(GeneratorKeys, {**keys, **direction}, "generated graph")


def is_large(spec: GeneratorKeys) -> bool:
    """Whether mapping it from the cache beats making it again."""
    return (spec.edges or 10 * spec.nodes) + spec.nodes * spec.features >= 1_000_000


def generate_graph(**keys: Any) -> Graph:
    """Draws a graph of communities. The same keys always give the same graph.

    Args:
        **keys: Any of these, shown with their defaults:
            nodes (2000): The ids count from 0.
            edges (10 a node): How many are drawn. Repeats then merge.
            classes (8): Communities. A node's label is its community.
            mixing (0.2): The share of edges that ignore the communities.
            features (0): Columns of features, which are the label's centre plus noise.
            multi_label (False): Gives half of the nodes a second, random label.
            directed (False): Keeps each edge's direction.
            seed (0): Seeds all of it.

    Returns:
        A graph with labels, and a split of 60% training, 20% validation and 20% test nodes.

    Example:
        >>> graph = pgl_dist.generate_graph(nodes=100, features=4)
        >>> graph.features.shape, len(graph.split.train)
        ((100, 4), 60)
    """
    spec = check_keys(GeneratorKeys, keys, "generated graph")
    random = np.random.default_rng(spec.seed)
    classes = min(spec.classes, spec.nodes)
    # Place p belongs to community p % classes. Ids are shuffled, so they say nothing about it.
    node_at = random.permutation(spec.nodes).astype(np.int32)
    ends = _edges(spec, classes, node_at, random)
    graph = build_graph(NodeIds.counting(spec.nodes), ends[0], ends[1], directed=spec.directed)

    values = np.empty(spec.nodes, np.int32)
    values[node_at] = np.arange(spec.nodes) % classes
    if spec.multi_label:
        values = values[:, None] == np.arange(classes)
        twice = np.flatnonzero(random.random(spec.nodes) < 0.5)
        values[twice, random.integers(classes, size=len(twice))] = True
    labels = Labels.numbered(values)
    order = random.permutation(spec.nodes).astype(np.int32)
    parts = np.split(order, [spec.nodes * 3 // 5, spec.nodes * 4 // 5])
    features = _features(spec, labels, random) if spec.features else None
    return replace(graph, feature_matrix=features, labels=labels, split=Split(*map(np.sort, parts)))


def _edges(
    spec: GeneratorKeys, classes: int, node_at: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    ends = np.empty((2, spec.edges or 10 * spec.nodes), np.int32)
    for start in range(0, ends.shape[1], _CHUNK):
        stop = min(start + _CHUNK, ends.shape[1])
        source = np.arange(start, stop) % spec.nodes  # in turn, so that no node is left alone
        stray = random.random(len(source)) < spec.mixing
        community = np.where(stray, random.integers(classes, size=len(source)), source % classes)
        members = (spec.nodes - community + classes - 1) // classes
        rank = (random.random(len(source)) ** _SKEW * members).astype(np.int64)
        ends[:, start:stop] = node_at[source], node_at[rank * classes + community]
    return ends


def _features(spec: GeneratorKeys, labels: Labels, random: np.random.Generator) -> np.ndarray:
    # Centres lie about 4 noise deviations apart, at any number of columns.
    centres = random.standard_normal((len(labels.classes), spec.features), np.float32)
    centres *= 3 / np.sqrt(spec.features)
    features = random.standard_normal((spec.nodes, spec.features), np.float32)
    step = max(1, _CHUNK // spec.features)
    for start in range(0, spec.nodes, step):
        rows = np.arange(start, min(start + step, spec.nodes))
        features[start : start + step] += labels.indicators(rows).astype(np.float32) @ centres
    return features
