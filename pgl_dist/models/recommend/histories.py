"""Each user's items, seen in several ways. A user is any source here, and an item any target."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.popularity import recent_popularity
from pgl_dist.ranking.relation import Relation, within
from pgl_dist.sampling.blocks import arcs_into, offsets_of
from pgl_dist.spectral.sparse import SparseMatrix

_FADING = 0.85  # in the view `recent`, an item counts this share of the next one
_TREND_PRIOR = 0.5  # users, added to both sides of the ratio so that a rare item has no trend


@dataclass(frozen=True)
class Histories:
    """Items are numbered from 0, in the order of their rows."""

    items: RowSets  # by user
    strengths: np.ndarray  # float32 [entries, views]: how much each item counts in each view

    def take(self, users: np.ndarray) -> "Histories":
        offsets, places = arcs_into(self.items.offsets, users)
        return Histories(RowSets(offsets, self.items.rows[places]), self.strengths[places])

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.items.offsets, self.items.rows, self.strengths

    def matrix(self, values: np.ndarray, num_items: int) -> SparseMatrix:
        """[users, items], with a value for each entry."""
        values = np.ascontiguousarray(values)
        return SparseMatrix(self.items.offsets, self.items.rows, values, num_items)


class Facts(NamedTuple):
    """Each has a value for each item of each user."""

    interest: np.ndarray
    times: np.ndarray
    own: np.ndarray  # bool: whether it has the relation's label


class Events(NamedTuple):
    """The rows of a log that was given after training."""

    users: np.ndarray  # int64, numbered from 0
    items: np.ndarray
    times: np.ndarray | None  # if None, the rows are in the order of time
    own: np.ndarray  # bool: whether it has the relation's label
    liked: np.ndarray  # bool
    weights: np.ndarray | None


class Interactions:
    """The edges of every label between a relation's two types."""

    def __init__(self, relation: Relation) -> None:
        self.relation, self.num_items = relation, len(relation.targets)
        self.items, self._weights = self._entries(relation.graph)
        self.item_degrees = np.bincount(self.items.rows, minlength=self.num_items)
        records = relation.graph.records
        self._timed = records if records is not None and records.times is not None else None
        # `all` counts each item once, `rare` prefers items of few users, `weight` heavy edges,
        # `recent` late ones, and `label` counts only those of the relation's own label.
        self.views = ["all", "rare"]
        self.views += ["weight"] * (self._weights is not None)
        self.views += ["recent"] * (self._timed is not None)
        self.views += ["label"] * (relation.label is not None)

    def histories(self, users: np.ndarray) -> Histories:
        """Of users of the graph, who are numbered from 0."""
        offsets, places = arcs_into(self.items.offsets, users)
        facts = Facts(*(column[places] for column in self._facts))
        return self._viewed(RowSets(offsets, self.items.rows[places]), facts)

    def interest(self, weights: np.ndarray) -> np.ndarray:
        """How much edges of these weights count. One of the typical weight counts 1."""
        return np.asarray(np.log2(1 + weights / self._typical_weight))

    def given_histories(self, events: Events, known: np.ndarray) -> Histories:
        """Of the users of `events`. `known` has each one's number in the graph, or -1 if it is new.

        A known user's events join those that the graph has. The last of an item's events says if
        it is liked, and its given weights replace the graph's.
        """
        returning = np.flatnonzero(known >= 0)
        offsets, places = arcs_into(self.items.offsets, known[returning])
        users = np.concatenate([np.repeat(returning, np.diff(offsets)), events.users])
        items = np.concatenate([self.items.rows[places], events.items])
        stored = Facts(*(column[places] for column in self._facts))
        times = events.times
        if times is None:
            times = stored.times.max(initial=0) + 1 + np.arange(len(events.items))
        times = np.concatenate([stored.times, times])
        liked = np.concatenate([np.ones(len(places), bool), events.liked])
        own = np.concatenate([stored.own, events.own])

        keys, entries = np.unique(users << 32 | items, return_inverse=True)
        order = np.lexsort((times, entries))
        last = order[np.cumsum(np.bincount(entries)) - 1]
        interest = np.ones(len(keys))
        interest[entries[: len(places)]] = stored.interest
        if events.weights is not None and self._weights is not None:
            given = entries[len(places) :]
            interest[given] = self.interest(np.bincount(given, events.weights)[given])
        facts = Facts(interest, times[last], np.bincount(entries, own) > 0)
        kept = liked[last]
        sets = RowSets.of_pairs(keys[kept] >> 32, keys[kept].astype(np.int32), len(known))
        return self._viewed(sets, Facts(*(column[kept] for column in facts)))

    @cached_property
    def trend(self) -> np.ndarray:
        """float32 by item: its recent popularity, over what its popularity would let one expect."""
        items = slice(self.relation.targets.start, self.relation.targets.stop)
        recent, always = recent_popularity(self.relation)[items], self.relation.popularity[items]
        expected = always * (recent.sum() / always.sum())
        return np.asarray((recent + _TREND_PRIOR) / (expected + _TREND_PRIOR), np.float32)

    @cached_property
    def _facts(self) -> Facts:
        count = len(self.items.rows)
        facts = Facts(*(np.broadcast_to(value, count) for value in (1.0, 0.0, True)))
        if self._weights is not None:
            facts = facts._replace(interest=self.interest(self._weights))
        if self._timed is not None:
            facts = facts._replace(times=self._times(self._timed))
        if self.relation.label is not None:
            own = self._entries(self.relation.own_graph)[0]
            facts = facts._replace(own=np.isin(_keys(self.items), _keys(own)))
        return facts

    def _viewed(self, items: RowSets, facts: Facts) -> Histories:
        typical = max(1.0, len(self.items.rows) / self.num_items)
        rarity = np.sqrt(typical / self.item_degrees[items.rows].clip(min=1))
        views = {"weight": facts.interest, "label": facts.own}
        if "recent" in self.views:
            views["recent"] = _FADING ** _later_items(items, facts.times)
        columns = [np.ones(len(rarity)), rarity]
        columns += [views[name] * np.sqrt(rarity) for name in self.views[2:]]
        return Histories(items, np.column_stack(columns).astype(np.float32))

    def _entries(self, graph: Graph) -> tuple[RowSets, np.ndarray | None]:
        sources, targets = self.relation.sources, self.relation.targets
        offsets = graph.offsets[sources.start : sources.stop + 1]
        arcs = slice(offsets[0], offsets[-1])
        kept = within(graph.neighbors[arcs], targets)
        kept_offsets = offsets - offsets[0]
        if not kept.all():
            kept_offsets = offsets_of(kept)[kept_offsets]
        items = RowSets(kept_offsets, graph.neighbors[arcs][kept] - np.int32(targets.start))
        return items, None if graph.weights is None else graph.weights[arcs][kept]

    def _times(self, records: EdgeRecords) -> np.ndarray:
        """By entry, the time of its last record."""
        relation, keys = self.relation, _keys(self.items)
        ends = [(records.sources, records.targets), (records.targets, records.sources)]
        times = np.full(len(keys), -np.inf)
        for sources, targets in ends[: 1 if relation.graph.directed else 2]:
            own = relation.holds(sources, targets)
            users = sources[own].astype(np.int64) - relation.sources.start
            places = np.searchsorted(keys, users << 32 | targets[own] - relation.targets.start)
            np.maximum.at(times, places, np.asarray(records.times)[own])
        return times

    @cached_property
    def _typical_weight(self) -> np.float64:
        weights = np.asarray(self._weights)
        return np.float64(np.median(weights[weights > 0]) if weights.any() else 1)


def _keys(sets: RowSets) -> np.ndarray:
    return sets.owners << 32 | sets.rows


def _later_items(items: RowSets, times: np.ndarray) -> np.ndarray:
    """By entry, how many of its user's items have a later time."""
    owners = items.owners
    keys = owners << 32 | np.unique(times, return_inverse=True)[1]
    return np.asarray(items.offsets[owners + 1] - np.searchsorted(np.sort(keys), keys, "right"))
