"""Which part owns a node."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Book:
    """Nodes are numbered part by part: part p owns the numbers from starts[p] to starts[p + 1]."""

    starts: np.ndarray  # int64 [parts + 1]

    @classmethod
    def of_sizes(cls, sizes: np.ndarray | list[int]) -> "Book":
        return cls(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64))

    @property
    def parts(self) -> int:
        return len(self.starts) - 1

    def owners(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts[1:], numbers, side="right")

    def counts(self, numbers: np.ndarray) -> np.ndarray:
        """How many of `numbers` each part owns."""
        return np.bincount(self.owners(numbers), minlength=self.parts)
