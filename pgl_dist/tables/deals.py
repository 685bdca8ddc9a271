"""Deals the rows of the tables to hands, anew as training goes. A hand trains only its own rows.

A rank has one hand, or several that it takes in turns. Rows are dealt in chunks of consecutive
ones, so that they come from the disk in long reads, and the index of a hand fits the CPU's cache.
A rank keeps its chunks in *slots*. In a deal, all slots are paired at random, and each pair swaps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgl_dist.distributed.even_split import even_slice

_FEWEST_CHUNKS = 2048  # of a hand, unless they are single rows


@dataclass(frozen=True)
class DealPlan:
    """A *sitting* is one turn of one deal. Each takes an even share of an epoch's steps.

    With several deals an epoch, a chunk starts its walks in only one of them: that of its *class*,
    which is its slot's number modulo `per_epoch`. Swaps keep to a class, so that every hand has
    equally many walks in every sitting.
    """

    rows: int
    ranks: int
    turns: int = 1
    per_epoch: int = 1
    steps_per_epoch: int = 1
    seed: int = 0

    @cached_property
    def shift(self) -> int:
        """A chunk has 2^shift rows."""
        return max(0, (self.rows // (self.hands * _FEWEST_CHUNKS)).bit_length() - 1)

    @property
    def hands(self) -> int:
        return self.ranks * self.turns

    @cached_property
    def hand_slots(self) -> int:
        """The last chunks are padding, which evens out the hands and the classes."""
        return -(-self.rows // (self.hands * self.per_epoch << self.shift)) * self.per_epoch

    @property
    def rank_slots(self) -> int:
        return self.turns * self.hand_slots

    @property
    def hand_rows(self) -> int:
        return self.hand_slots << self.shift

    @property
    def sittings_per_epoch(self) -> int:
        return self.per_epoch * self.turns

    @property
    def batch_size(self) -> int:
        """The most walks of a hand in one step."""
        shortest = self.steps_per_epoch // self.sittings_per_epoch
        return -(-self.hand_rows // (self.per_epoch * shortest))

    def sitting_of(self, step: int) -> int:
        """Both are numbered over the whole run."""
        return ((step + 1) * self.sittings_per_epoch - 1) // self.steps_per_epoch

    def steps_of(self, sitting: int) -> range:
        steps = even_slice(self.steps_per_epoch, sitting, self.sittings_per_epoch)
        return range(steps.start, steps.stop)

    def rows_of(self, slots: np.ndarray) -> np.ndarray:
        """Of slots, or of chunks."""
        return ((slots[:, None] << self.shift) + np.arange(1 << self.shift)).ravel()

    def pairs(self, deal: int) -> np.ndarray:
        """[pairs, 2]: the slots that swap, numbered over all ranks. Each pair is of two ranks."""
        shuffled = self._shuffled(self.ranks * self.rank_slots, 0, deal)
        whole_pairs = len(shuffled) // 2 * 2
        pairs = np.column_stack([shuffled[side:whole_pairs:2].ravel() for side in range(2)])
        return np.asarray(pairs[np.ptp(pairs // self.rank_slots, axis=1) > 0])

    def slots_of(self, sitting: int) -> np.ndarray:
        """The slots of a rank that make its hand. Each keeps its class in the hand."""
        deal, turn = divmod(sitting, self.turns)
        shuffled = self._shuffled(self.rank_slots, 1, deal)
        return np.sort(np.split(shuffled, self.turns)[turn], axis=0).ravel()

    def _shuffled(self, slots: int, purpose: int, deal: int) -> np.ndarray:
        """A column of slots for each class, each in a random order."""
        random = np.random.default_rng([self.seed, purpose, deal])
        return random.permuted(np.arange(slots).reshape(-1, self.per_epoch), axis=0)


@dataclass(frozen=True)
class Hand:
    """What a rank holds for one sitting. Its tables have the rows of `chunks`, in order."""

    plan: DealPlan
    sitting: int
    chunks: np.ndarray  # int32, by slot of the hand

    @cached_property
    def slots(self) -> np.ndarray:
        """int32, by chunk of the whole table: its slot in the hand, or -1."""
        slots = np.full(self.plan.hands * self.plan.hand_slots, -1, np.int32)
        slots[self.chunks] = np.arange(len(self.chunks))
        return slots

    def starts(self) -> np.ndarray:
        """int32: the nodes that walk in this sitting. Each node does so once an epoch."""
        plan = self.plan
        own_class = self.sitting // plan.turns % plan.per_epoch
        nodes = plan.rows_of(self.chunks[own_class :: plan.per_epoch])
        return nodes[nodes < plan.rows].astype(np.int32)
