"""Sets of rows in CSR form, and lists of the best targets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgl_dist._native.ranking import TopLists
from pgl_dist.sampling.blocks import arcs_into


class Lists(NamedTuple):
    """Best first, and a tie goes to the lower row. A short list is padded with the target -1."""

    targets: np.ndarray  # int32 [sources, top]
    scores: np.ndarray  # float32 [sources, top]


@dataclass(frozen=True)
class RowSets:
    """Set i is `rows[offsets[i]:offsets[i + 1]]`, which ascend."""

    offsets: np.ndarray  # int64 [sets + 1]
    rows: np.ndarray  # int32

    @classmethod
    def of_pairs(cls, owners: np.ndarray, rows: np.ndarray, count: int) -> "RowSets":
        """`count` sets, from pairs in any order."""
        keys = np.sort(owners.astype(np.int64) << 32 | rows, kind="stable")
        offsets = np.searchsorted(keys, np.arange(count + 1, dtype=np.int64) << 32)
        return cls(offsets, keys.astype(np.int32))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """The set that each of `rows` is in."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, sets: np.ndarray) -> "RowSets":
        offsets, places = arcs_into(self.offsets, sets)
        return RowSets(offsets, self.rows[places])

    def with_more(self, owners: np.ndarray, rows: np.ndarray) -> "RowSets":
        """Adds `rows[i]` to the set `owners[i]`."""
        owners = np.concatenate([self.owners, owners])
        return self.of_pairs(owners, np.concatenate([self.rows, rows]), len(self))

    def contains(self, rows: np.ndarray) -> np.ndarray:
        """bool, shaped as `rows` [sets, any]: whether each is in the set of its line."""
        members = np.append(self.owners << 32 | self.rows, np.iinfo(np.int64).max)
        wanted = (np.arange(len(self))[:, None] << 32) + rows
        return np.asarray(members[np.searchsorted(members, wanted)] == wanted)

    def empty_lists(self, top: int) -> TopLists:
        """A list for each set, which never takes that set's members."""
        return TopLists(top, self.offsets, self.rows)
