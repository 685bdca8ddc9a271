"""The split that every GNN job trains on, whether or not its graph is cut."""

import logging
from dataclasses import replace

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.load import load_dataset
from pgl_dist.data.nodes.join import random_split
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.partition.part import Part

log = logging.getLogger(__name__)


def load_with_split(keys: DataKeys, given: Graph | None = None) -> Graph:
    """A labelled graph gets its default split before it is cut, so that the split is balanced."""
    graph = load_dataset(keys, given)
    if graph.labels is None or graph.split is not None:
        return graph
    log.info("The graph has no split, so its labelled nodes are split 60/20/20 at random.")
    return replace(graph, split=random_split(graph))


def with_labelled_split(graph: Graph) -> Graph:
    """Without the split's nodes that have no label."""
    if graph.labels is None or graph.split is None:
        return graph
    known = _has_label(graph.labels)
    sets = (graph.split.train, graph.split.valid, graph.split.test)
    _warn_of_unlabelled(sum(int((~known[rows]).sum()) for rows in sets))
    return replace(graph, split=Split(*(rows[known[rows]] for rows in sets)))


def labelled_roles(part: Part, group: Group) -> np.ndarray:
    """The own nodes' roles, with none for a node that has no label. Every rank must call it."""
    roles = part.roles[: part.size]
    if part.labels is None:
        return np.full_like(roles, -1)
    known = _has_label(part.labels)
    _warn_of_unlabelled(sum(group.gather_json(int((roles[~known] >= 0).sum()))))
    return np.where(known, roles, -1)


def _has_label(labels: Labels) -> np.ndarray:
    """Where a node may have several classes, to have none is an answer too."""
    if labels.numeric:
        return ~np.isnan(labels.values).any(axis=1)
    return np.ones(len(labels.values), bool) if labels.multi_label else labels.values >= 0


def _warn_of_unlabelled(count: int) -> None:
    if count:
        log.warning("%d node(s) of the split have no label, and are left out of it.", count)
