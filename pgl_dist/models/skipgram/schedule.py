"""Chooses smoothing's rounds, hops and detail by how the graph mixes, as it goes.

A hop's *mixing* is minus the log of the share of their length that rows keep in it. It is high
where neighbours differ, and falls for as long as the rows are finding smoother directions.
"""

import math
from dataclasses import dataclass, field

USUAL_ROUNDS, _MOST_ROUNDS = 9, 24
_ENOUGH_MIXING = 9.0  # of all hops: no trace is then left of where the rows began
_LEAST_FALL = 0.002  # of a hop's mixing between two rounds, for which another round follows
_LEAST_MIXING = 0.1  # of a round, for which it takes more hops
_SLOW_MIXING = 0.08  # of a hop
# Of a hop, where the detail rises from 0 to 1. Where mixing is quick, one round's hops give broad
# classes all the lead that they need, and more would only drown what tells their nodes apart.
_QUICK_MIXING = (0.14, 0.19)
_HOPS = (2, 4, 6)  # an odd number would keep less of a node's own kind, where links join two kinds


@dataclass
class Schedule:
    """What is None is chosen."""

    rounds: int | None = None
    hops: int | None = None
    detail: float | None = None
    taken: list[int] = field(default_factory=list)  # the hops of each round so far
    _mixing: list[float] = field(default_factory=list)  # of a hop, in each round that tells
    _total_mixing: float = 0.0

    @property
    def expected_rounds(self) -> int:
        return self.rounds or USUAL_ROUNDS

    def next_is_last(self) -> bool:
        number = len(self.taken) + 1
        if self.rounds:
            return number == self.rounds
        # Faint communities in a large graph stand out only slowly from its noise.
        if len(self._mixing) > 1 and self._mixing[-2] - self._mixing[-1] > _LEAST_FALL:
            return number == _MOST_ROUNDS
        return number >= USUAL_ROUNDS or self._total_mixing >= _ENOUGH_MIXING

    def next_hops(self) -> int:
        if self.hops or not self._mixing:
            return self.hops or _HOPS[0]
        enough = (hops for hops in _HOPS if hops * self._mixing[-1] >= _LEAST_MIXING)
        return next(enough, _HOPS[-1])

    def chosen_detail(self) -> float:
        """From 0 to 1. Only the first mixing counts, since detail itself raises the later ones."""
        if self.detail is not None or not self._mixing:
            return self.detail or 0.0
        low, high = _QUICK_MIXING
        return min(max((self._mixing[0] - low) / (high - low), 0.0), 1.0)

    def mixes_slowly(self) -> bool:
        return bool(self._mixing) and self._mixing[-1] < _SLOW_MIXING

    def record(self, hops: int, square_length: float) -> None:
        """Of rows that began the round with a mean square length of 1."""
        if self.taken and square_length > 0:  # the first round's rows were not whitened
            mixing = -math.log(square_length) / 2
            self._mixing.append(mixing / hops)
            self._total_mixing += mixing
        self.taken.append(hops)
