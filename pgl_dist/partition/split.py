"""The split that every GNN job trains on, whether or not its graph is cut."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.load import load_dataset
from pgl_dist.data.nodes.settling import DEFAULT_SHARES, with_drawn_split
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.partition.part import Part, roles_of, split_of

if TYPE_CHECKING:
    from pgl_dist.evaluation.seen import Seen

log = logging.getLogger(__name__)

_VALID, _TEST = 1, 2


def load_with_split(keys: DataKeys, given: Graph | None = None) -> Graph:
    """A labelled graph gets its default split before it is cut, so that the split is balanced."""
    graph = load_dataset(keys, given)
    if graph.labels is None or graph.split is not None:
        return graph
    log.info("The graph has no split, so its labelled nodes are split 60/20/20 by their ids.")
    return with_drawn_split(graph, DEFAULT_SHARES, keys.split_seed)


def with_labelled_split(graph: Graph, seen: "Seen | None" = None) -> Graph:
    """Without the split's nodes that have no label, or that may not be scored."""
    if graph.labels is None or graph.split is None:
        return graph
    roles = _usable_roles(roles_of(graph), graph.ids, graph.labels, seen, Group("cpu"))
    return replace(graph, split=split_of(roles))


def labelled_roles(part: Part, group: Group, seen: "Seen | None" = None) -> np.ndarray:
    """The own nodes' roles, as `with_labelled_split` leaves them. Every rank must call it."""
    roles = part.roles[: part.size]
    if part.labels is None:
        return np.full_like(roles, -1)
    return _usable_roles(roles, part.ids, part.labels, seen, group)


def _usable_roles(
    roles: np.ndarray, ids: NodeIds, labels: Labels, seen: "Seen | None", group: Group
) -> np.ndarray:
    def count(marks: np.ndarray) -> int:
        return int(sum(group.gather_json(int(marks.sum()))))

    # Where a node may have several classes, to have none is an answer too.
    known = np.full(len(roles), labels.multi_label)
    known[labels.labelled_rows()] = True
    if unlabelled := count((roles >= 0) & ~known):
        log.warning("%d node(s) of the split have no label, and are left out of it.", unlabelled)
    roles = np.where(known, roles, -1)
    if not seen:
        return roles
    learned = (roles == _TEST) & seen.labels(ids)
    if 0 < count(learned) == count(roles == _TEST):
        raise UserError(
            f"{seen.runs} has learned the label of every test node, so no score would be fair. "
            "Use that run's split, or set split=[0.8,0.2,0] to train with no test."
        )
    # A node that chose the earlier model may choose this one too.
    learned |= (roles == _VALID) & seen.labels(ids, trained_only=True)
    if left_out := count(learned):
        log.warning(
            "%d node(s) are not scored, since %s learned their labels.", left_out, seen.runs
        )
    return np.where(learned, -1, roles)
