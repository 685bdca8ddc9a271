"""Gives each target its own tree of rows from before its time.

A link is followed both ways. Towards the one row that it names, it joins that row to this one.
From that row it leads to many, which begin a branch. Nothing is random, and nothing depends on
the other targets of a batch.

A target with two links, such as a purchase, also gets a branch of the rows that link to the same
two. A sample of either end's many rows would often miss those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from pgl_dist._native.history import History
from pgl_dist.graph.graph import link_keys
from pgl_dist.graph.sets import NodeSet, Sets

_MOST_JOINS = 2  # in a row, as from an item to its order and on to the order's customer
_MOST_PAIRS = 3  # of a target's links


class Member(NamedTuple):
    """One of the rows that lie side by side in a branch."""

    table: str
    link: int = -1  # its place among the edge sets. The first member is reached by the branch's.
    origin: int = -1  # the member that links to it
    joins: int = 0  # between the first member and this one


@dataclass(frozen=True)
class Branch:
    """The rows that one path of links reaches. The root has the targets' own rows."""

    members: tuple[Member, ...]
    branches: tuple["Branch", ...]
    link: int = -1  # by which its first member links to the branch above
    origin: int = -1  # the member of that branch
    fan_out: int = 0
    pair: tuple[int, int] | None = None  # in place of `link`: two that it shares with the target

    def walk(self) -> Iterator["Branch"]:
        """Itself, and then all below it, depth first."""
        yield self
        for branch in self.branches:
            yield from branch.walk()


class Chosen(NamedTuple):
    """Rows of one table, in a run for each row of the branch above, and latest first."""

    counts: np.ndarray  # int32 [runs]: all the rows that a run was chosen from
    offsets: np.ndarray  # int64 [runs + 1]
    rows: np.ndarray  # int32
    places: np.ndarray  # int32: among all those rows, where the latest is 0
    weights: np.ndarray  # float32: how many of them each stands for
    ages: np.ndarray  # float64, and inf for a row that has always been there


@dataclass(frozen=True)
class Drawn:
    """A branch's rows for a batch of targets."""

    branch: Branch
    chosen: Chosen  # the first member's
    rows: list[np.ndarray]  # by member: int32 rows of its table, or -1 if there is none to see
    ages: list[np.ndarray]  # by member
    owners: np.ndarray  # the place of each one's target in the batch
    times: np.ndarray  # of that target
    below: list["Drawn"]

    def walk(self) -> Iterator["Drawn"]:
        yield self
        for drawn in self.below:
            yield from drawn.walk()


def plan_tree(sets: Sets, fan_outs: Sequence[int]) -> Branch:
    """`fan_outs` has a number for each layer, from the targets outwards. With none, no links."""

    def grow(table: str, layer: int, link: int = -1, origin: int = -1, fan_out: int = 0) -> Branch:
        members = [Member(table)]
        for place, member in enumerate(members):  # which grows meanwhile
            for number, edges in enumerate(sets.edges if fan_outs else ()):
                leads_back = place == 0 and number == link
                if edges.source == member.table and member.joins < _MOST_JOINS and not leads_back:
                    members.append(Member(edges.target, number, place, member.joins + 1))
        branches = []
        for place, member in enumerate(members):
            reached = layer + member.joins if layer else 0  # the root's own joins are free
            for number, edges in enumerate(sets.edges):
                if edges.target == member.table and reached < len(fan_outs):
                    most = fan_outs[reached]
                    branches.append(grow(edges.source, reached + 1, number, place, most))
        return Branch(tuple(members), tuple(branches), link, origin, fan_out)

    root = grow(sets.targets.table, 0)
    links = [member.link for member in root.members if member.joins == 1]
    if len(links) < 2:
        return root
    alike = grow(sets.targets.table, len(fan_outs), origin=0, fan_out=fan_outs[0])
    pairs = (replace(alike, pair=pair) for pair in islice(combinations(links, 2), _MOST_PAIRS))
    return replace(root, branches=(*root.branches, *pairs))


class TemporalSampler:
    def __init__(self, sets: Sets, tree: Branch, threads: int) -> None:
        self._tree, self._targets, self._threads = tree, sets.targets, threads
        branches = list(tree.walk())
        # Each of these arrays has one more item at its end, which is what the row -1 reads.
        self._times = {name: _times_of(nodes) for name, nodes in sets.nodes.items()}
        self._linked: dict[int, np.ndarray] = {}
        for link in {member.link for branch in branches for member in branch.members[1:]}:
            edges = sets.edges[link]
            self._linked[link] = np.full(sets.nodes[edges.source].size + 1, -1, np.int32)
            self._linked[link][edges.sources] = edges.targets
        self._histories: dict[int, History] = {}
        for link in {branch.link for branch in branches[1:] if not branch.pair}:
            edges = sets.edges[link]
            times, size = self._times[edges.source], sets.nodes[edges.target].size
            self._histories[link] = History(edges.sources, edges.targets, times, size, threads)
        self._pairs = {b.pair: self._pair_history(sets, b.pair) for b in branches if b.pair}

    def _pair_history(self, sets: Sets, links: tuple[int, int]) -> tuple[np.ndarray, History]:
        """Each row's pair of linked rows as a number, or -1, and the rows of each such pair.

        Two rows of one table are the same pair in either order.
        """
        first, second = (self._linked[link] for link in links)
        rows = np.flatnonzero((first >= 0) & (second >= 0)).astype(np.int32)
        ordered = sets.edges[links[0]].target != sets.edges[links[1]].target
        keys = link_keys(first[rows], second[rows], ordered=ordered)
        distinct, places = np.unique(keys, return_inverse=True)
        pairs = np.full(len(first), -1, np.int32)
        pairs[rows] = places
        times = self._times[sets.targets.table]
        return pairs, History(rows, pairs[rows], times, len(distinct), self._threads)

    def sample(self, targets: np.ndarray, lags: np.ndarray | None = None) -> Drawn:
        """`targets` are places among the sets' own. A history ends its target's lag too early."""
        return self._from_root(
            self._tree, targets, np.zeros(len(targets)) if lags is None else lags
        )

    def own_rows(self, targets: np.ndarray) -> Drawn:
        """With no link followed."""
        return self._from_root(Branch(self._tree.members[:1], ()), targets, np.empty(0))

    def _from_root(self, root: Branch, targets: np.ndarray, lags: np.ndarray) -> Drawn:
        rows, times = self._targets.rows[targets], self._targets.times[targets]
        # A target sees its own row whatever that row's time is, but not how much later it is.
        ages = (times - self._times[self._targets.table][rows]).clip(min=0)
        ones, places = np.ones(len(rows), np.int32), np.arange(len(rows) + 1)
        own = Chosen(ones, places, rows, ones - 1, ones.astype(np.float32), ages)
        return self._reach(root, own, places[:-1], times, lags)

    def _reach(
        self, branch: Branch, first: Chosen, owners: np.ndarray, times: np.ndarray, lags: np.ndarray
    ) -> Drawn:
        rows, ages = [first.rows], [first.ages]
        for member in branch.members[1:]:
            linked = self._linked[member.link].take(rows[member.origin])
            age = times - self._times[member.table].take(linked)
            rows.append(np.where(age > 0, linked, np.int32(-1)))
            ages.append(age.clip(min=0))
        below = []
        for each in branch.branches:
            parents, lag = rows[each.origin], lags.take(owners)
            if each.pair:
                pairs, history = self._pairs[each.pair]
                parents = pairs.take(parents)
            else:
                history = self._histories[each.link]
            found = Chosen(*history.sample(parents, times - lag, each.fan_out, self._threads))
            sizes = np.diff(found.offsets)
            found = found._replace(ages=found.ages + lag.repeat(sizes))
            below.append(self._reach(each, found, owners.repeat(sizes), times.repeat(sizes), lags))
        return Drawn(branch, first, rows, ages, owners, times, below)


def _times_of(nodes: NodeSet) -> np.ndarray:
    times = np.full(nodes.size, -np.inf) if nodes.times is None else nodes.times
    return np.append(times, np.inf)
