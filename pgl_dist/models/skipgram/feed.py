"""Streams a run's tiles: ranks that share columns each draw some of the walks, and gather all."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.sampling.ahead import ahead
from pgl_dist.sampling.steps import count_steps, epoch_order
from pgl_dist.sampling.tiles import Tiles, TileSampler
from pgl_dist.tables.sharding import Sharding


@dataclass(frozen=True)
class StartNodes:
    """Where the walks of a range of steps begin, over all ranks."""

    steps: range
    epoch: int
    first_item: int  # the place of the first in its epoch's order
    nodes: np.ndarray


class WalkOrder(Protocol):
    """Which walks each step takes."""

    batch_size: int  # the most in one step. The last steps of a share may have none.
    most_walks: int  # in one plan of steps, unless it crosses an epoch's end
    steps_per_epoch: int

    def start_nodes(self, plan: Iterable[range]) -> Iterator[StartNodes]: ...


class EpochOrder:
    """Each epoch walks once from each of `starts`, in an order of its own.

    Where several copies of the model train, each has its share of that order and of each batch.
    """

    def __init__(self, starts: np.ndarray, seed: int, sharding: Sharding) -> None:
        self._starts, self._seed = starts, seed
        self._share = sharding.own_samples(len(starts))
        self.batch_size = sharding.batch_size
        self.most_walks = -(-len(starts) // sharding.copies)
        self.steps_per_epoch = count_steps(len(starts), sharding.whole_batch)

    def start_nodes(self, plan: Iterable[range]) -> Iterator[StartNodes]:
        ordered_for, order = -1, self._starts
        for steps in plan:
            epoch, step = divmod(steps.start, self.steps_per_epoch)
            if epoch != ordered_for:
                ordered_for, order = epoch, epoch_order(self._starts, self._seed, epoch)
            first = self._share.start + step * self.batch_size
            stop = min(first + len(steps) * self.batch_size, self._share.stop)
            yield StartNodes(steps, epoch, first, order[first:stop])


@dataclass(frozen=True)
class _Walks:
    steps: range
    epoch: int
    items: np.ndarray  # of all ranks
    own: np.ndarray  # this rank's walks


class TileFeed:
    def __init__(self, sampler: TileSampler, order: WalkOrder, group: Group) -> None:
        self._sampler, self.order, self._group = sampler, order, group
        self.layout = sampler.layout

    def stream(self, plan: Iterable[range]) -> Generator[tuple[range, Tiles], None, None]:
        """The tiles of each run of steps in `plan`. They do not depend on the number of ranks."""
        if self._group.size == 1:
            yield from ahead(map(self._complete, self._walks(plan)))
        else:
            with closing(ahead(self._walks(plan))) as walks:
                yield from map(self._complete, walks)

    def _walks(self, plan: Iterable[range]) -> Iterator[_Walks]:
        for call in self.order.start_nodes(plan):
            items = call.first_item + np.arange(len(call.nodes))
            own = even_slice(len(items), self._group.rank, self._group.size)
            walks = self._sampler.walk(call.nodes[own], items[own], call.epoch)
            yield _Walks(call.steps, call.epoch, items, walks)

    def _complete(self, walks: _Walks) -> tuple[range, Tiles]:
        gathered, count, ranks = walks.own, len(walks.items), self._group.size
        if not count:
            nodes = np.empty((0, self.layout.walk_len + self.layout.negatives), np.int32)
            return walks.steps, Tiles(nodes, np.empty(0, np.int32))
        if ranks > 1:
            padded = np.zeros((-(-count // ranks), walks.own.shape[1]), np.int32)
            padded[: len(walks.own)] = walks.own
            parts = self._group.all_gather(padded)
            shares = (even_slice(count, rank, ranks) for rank in range(ranks))
            gathered = np.concatenate([parts[r, : s.stop - s.start] for r, s in enumerate(shares)])
        return walks.steps, self._sampler.tiles(gathered, walks.items, walks.epoch)
