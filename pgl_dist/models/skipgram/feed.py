"""Streams a run's tiles: ranks walk from their shares of the start nodes, and gather the walks."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.sampling.ahead import ahead
from pgl_dist.sampling.steps import count_steps, epoch_order
from pgl_dist.sampling.tiles import Tiles, TileSampler


@dataclass(frozen=True)
class StartNodes:
    """Where the walks of a range of steps begin, over all ranks."""

    steps: range
    epoch: int
    first_item: int  # the place of the first in its epoch's order
    nodes: np.ndarray


def start_nodes(
    starts: np.ndarray, batch_size: int, seed: int, plan: Iterable[range]
) -> Iterator[StartNodes]:
    ordered_for, order = -1, starts
    for steps in plan:
        epoch, step = divmod(steps.start, count_steps(len(starts), batch_size))
        if epoch != ordered_for:
            ordered_for, order = epoch, epoch_order(starts, seed, epoch)
        first = step * batch_size
        yield StartNodes(steps, epoch, first, order[first : first + len(steps) * batch_size])


@dataclass(frozen=True)
class _Walks:
    steps: range
    epoch: int
    items: np.ndarray  # of all ranks
    own: np.ndarray  # this rank's walks


class TileFeed:
    def __init__(self, sampler: TileSampler, batch_size: int, seed: int, group: Group) -> None:
        self._sampler, self._batch_size, self._seed, self._group = sampler, batch_size, seed, group
        self.layout = sampler.layout
        self.steps_per_epoch = count_steps(len(sampler.starts), batch_size)

    def stream(self, plan: Iterable[range]) -> Generator[tuple[range, Tiles], None, None]:
        """The tiles of each run of steps in `plan`. They do not depend on the number of ranks."""
        if self._group.size == 1:
            yield from ahead(map(self._complete, self._walks(plan)))
        else:
            with closing(ahead(self._walks(plan))) as walks:
                yield from map(self._complete, walks)

    def _walks(self, plan: Iterable[range]) -> Iterator[_Walks]:
        for call in start_nodes(self._sampler.starts, self._batch_size, self._seed, plan):
            items = call.first_item + np.arange(len(call.nodes))
            own = even_slice(len(items), self._group.rank, self._group.size)
            walks = self._sampler.walk(call.nodes[own], items[own], call.epoch)
            yield _Walks(call.steps, call.epoch, items, walks)

    def _complete(self, walks: _Walks) -> tuple[range, Tiles]:
        gathered, count, ranks = walks.own, len(walks.items), self._group.size
        if ranks > 1:
            padded = np.zeros((-(-count // ranks), walks.own.shape[1]), np.int32)
            padded[: len(walks.own)] = walks.own
            parts = self._group.all_gather(padded)
            shares = (even_slice(count, rank, ranks) for rank in range(ranks))
            gathered = np.concatenate([parts[r, : s.stop - s.start] for r, s in enumerate(shares)])
        return walks.steps, self._sampler.tiles(gathered, walks.items, walks.epoch)
