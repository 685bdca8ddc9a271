"""PGL's ShardedDataset, for a training loop of the user's own."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgl_dist.devices.host import placement
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.errors import UserError
from pgl_dist.sampling.steps import epoch_order


class ShardedDataset:
    """This rank's share of `nodes`. Over all ranks, each node comes once an epoch.

    `len`, indexing and iteration give the share, in the order of the present epoch.

    Args:
        nodes: All ranks' items, the same on each rank. Usually `graph.nodes`.
        seed: Seeds each epoch's order. It must be the same on each rank.
        rank: This rank. Default: fleetrun's, or 0.
        world_size: The number of ranks. Default: fleetrun's, or 1.

    Example:
        >>> len(pgl_dist.ShardedDataset(range(10), rank=0, world_size=2))
        5
    """

    def __init__(
        self,
        nodes: ArrayLike,
        *,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._nodes = np.asarray(nodes)
        self._seed = seed
        self._rank = placement().rank if rank is None else rank
        self._size = placement().size if world_size is None else world_size
        if not 0 <= self._rank < self._size:
            raise UserError(
                f"rank={self._rank} must be from 0 to world_size - 1 ({self._size - 1})."
            )
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Shuffles the nodes and deals them out anew. Call it on every rank.

        Args:
            epoch: The same number always gives the same order. A new dataset is at 0.

        Example:
            >>> dataset = pgl_dist.ShardedDataset(range(10))
            >>> dataset.set_epoch(1)
            >>> sorted(dataset) == list(range(10))
            True
        """
        self._order = epoch_order(self._nodes, self._seed, epoch)
        self._own = self._order[even_slice(len(self._order), self._rank, self._size)]

    def __len__(self) -> int:
        return len(self._own)

    def __getitem__(self, index: int) -> Any:
        return self._own[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._own)

    def batches(self, batch_size: int) -> Iterator[np.ndarray]:
        """Goes through the epoch in batches that all ranks share.

        Args:
            batch_size: The nodes of a batch, over all ranks.

        Yields:
            This rank's part of each batch, which may be empty. Every rank gets the same number
            of parts, so their collectives line up.

        Example:
            >>> dataset = pgl_dist.ShardedDataset(range(10), rank=0, world_size=2)
            >>> [len(part) for part in dataset.batches(4)]
            [2, 2, 1]
        """
        if batch_size < 1:
            raise UserError(f"batch_size={batch_size} must be 1 or more.")
        for start in range(0, len(self._order), batch_size):
            batch = self._order[start : start + batch_size]
            yield batch[even_slice(len(batch), self._rank, self._size)]
