"""A table whose columns are divided among the ranks, and the way to its whole rows and back.

Work on whole rows goes through the table in runs, and each rank takes its share of each run.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.exchange import exchange
from pgl_dist.distributed.group import Group
from pgl_dist.storage.chunks import row_runs


@dataclass(frozen=True)
class ColumnSplit:
    """A rank's *own columns* are those of its places, side by side."""

    shape: tuple[int, int]
    places: list[list[slice]]  # by rank, and as many for each
    group: Group
    first_takes_all: bool = False  # then the other ranks' shares are empty

    @classmethod
    def of(cls, shape: tuple[int, int], own: Sequence[slice], group: Group) -> "ColumnSplit":
        """Call it on every rank."""
        if group.size == 1:
            return cls(shape, [[slice(0, shape[1])]], group)
        bounds = group.gather_json([(place.start, place.stop) for place in own])
        return cls(shape, [[slice(*pair) for pair in pairs] for pairs in bounds], group)

    @property
    def own(self) -> list[slice]:
        return self.places[self.group.rank]

    def width_of(self, rank: int) -> int:
        return sum(place.stop - place.start for place in self.places[rank])

    def runs(self, chunks_a_share: float | None = None) -> Iterator[slice]:
        if chunks_a_share is None:
            chunks_a_share = self.group.chunks_a_call if self.group.size > 1 else 1 / 2
        takers = 1 if self.first_takes_all else self.group.size
        return row_runs(self.shape[0], 4 * self.shape[1], takers * chunks_a_share)

    def shares(self, run: slice) -> list[slice]:
        """By rank, counted from the run's start."""
        count, ranks = run.stop - run.start, self.group.size
        if self.first_takes_all:
            return [slice(0, count)] + [slice(count, count)] * (ranks - 1)
        return [even_slice(count, rank, ranks) for rank in range(ranks)]

    def own_share(self, run: slice) -> slice:
        """As rows of the table."""
        share = self.shares(run)[self.group.rank]
        return slice(run.start + share.start, run.start + share.stop)

    def to_rows(self, run: slice, own_columns: np.ndarray) -> np.ndarray:
        """From this rank's columns of a run, the whole rows of its share. All are float32."""
        if self.group.size == 1:
            return own_columns
        outgoing = [own_columns[share] for share in self.shares(run)]
        count = len(outgoing[self.group.rank])
        ranks = range(self.group.size)
        incoming = [np.empty((count, self.width_of(rank)), np.float32) for rank in ranks]
        incoming[self.group.rank] = outgoing[self.group.rank]
        exchange(self.group, outgoing, incoming)
        whole = np.empty((count, self.shape[1]), np.float32)
        for places, columns in zip(self.places, incoming, strict=True):
            for place, within in zip(places, side_by_side_places(places), strict=True):
                whole[:, place] = columns[:, within]
        return whole

    def in_strips(self, columns: int) -> "ColumnSplit":
        """Each place is cut into strips of so many columns. Empty ones even out the ranks."""
        by_rank = [
            [
                slice(start, min(start + columns, place.stop))
                for place in places
                for start in range(place.start, place.stop, columns)
            ]
            for places in self.places
        ]
        most = max(map(len, by_rank))
        evened = [strips + [slice(0, 0)] * (most - len(strips)) for strips in by_rank]
        return replace(self, places=evened)

    @contextmanager
    def borrowed_rows(self, run: slice, own: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """Gives this rank's share of a run as pieces from left to right, to be changed in place.

        `own` has the run's values for each own place, contiguous and of one type on all ranks. The
        others' shares travel straight from it, and come back into it with their changes.
        """
        group, shares = self.group, self.shares(run)
        count = shares[group.rank].stop - shares[group.rank].start
        trades = []
        pieces: list[tuple[slice, np.ndarray]] = []
        for values, places in zip(own, zip(*self.places, strict=True), strict=True):
            lent = [values[share] for share in shares]
            borrowed = [np.empty((count, at.stop - at.start), values.dtype) for at in places]
            borrowed[group.rank] = lent[group.rank]
            exchange(group, lent, borrowed)
            trades.append((lent, borrowed))
            pieces.extend(zip(places, borrowed, strict=True))
        pieces.sort(key=lambda piece: piece[0].start)
        yield [values for place, values in pieces if place.stop > place.start]
        for lent, borrowed in trades:
            exchange(group, borrowed, lent)


def side_by_side_places(places: Sequence[slice]) -> Iterator[slice]:
    """Where each place's columns are, once they stand side by side."""
    start = 0
    for place in places:
        stop = start + place.stop - place.start
        yield slice(start, stop)
        start = stop
