"""PGL's ShardedDataset and BatchRandWalk, which feed a training loop of the user's own."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgl_dist._native.sampling import Distribution, Walker
from pgl_dist.devices.host import default_threads, placement
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.sampling.keys import stream_key
from pgl_dist.sampling.negatives import NegativeSampler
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


class BatchRandWalk:
    """Maps start rows to the pairs of one walk from each, as PGL's class of this name does.

    Each call draws new walks. The same seed and the same calls give the same pairs.

    Args:
        graph: The graph to walk on. Steps follow its weights, if it has any.
        walk_len: The nodes of a walk, at least 2. A walk ends early at a node with no way out.
        win_size: Each centre pairs with the nodes within a distance drawn from 1 to this.
        neg_num: Negatives for each pair.
        neg_sample_type: Where negatives come from: "average" (any node), "outdegree" (by
            out-degree to the power 0.75) or "inbatch" (the nodes of this call's walks).
        seed: Seeds the walks, the windows and the negatives.

    Example:
        >>> graph = pgl_dist.generate_graph(nodes=100)
        >>> walk = pgl_dist.BatchRandWalk(graph, 10, 3, 5, "outdegree")
        >>> src, dsts = walk([0, 1, 2])
        >>> src.shape[1], dsts.shape[1]
        (1, 6)
    """

    def __init__(
        self,
        graph: Graph,
        walk_len: int,
        win_size: int,
        neg_num: int,
        neg_sample_type: str,
        *,
        seed: int = 0,
    ) -> None:
        if walk_len < 2 or win_size < 1 or neg_num < 0:
            raise UserError("BatchRandWalk needs walk_len >= 2, win_size >= 1 and neg_num >= 0.")
        self._num_nodes = graph.num_nodes
        self._walker = Walker(graph.offsets, graph.neighbors, graph.weights, default_threads())
        self._negatives = NegativeSampler(graph, neg_sample_type)
        self._walk_len, self._win_size, self._neg_num = walk_len, win_size, neg_num
        self._seed = seed
        self._calls = itertools.count()

    def __call__(self, nodes: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Draws a walk from each start, and returns its pairs.

        Args:
            nodes: Rows of the graph, not ids. `graph.ids.rows_of(ids)` gives them.

        Returns:
            `src`, int64 [pairs, 1], and `dsts`, int64 [pairs, 1 + neg_num] with the positive first.
        """
        starts = np.asarray(nodes).reshape(-1)
        if not len(starts):
            return np.empty((0, 1), np.int64), np.empty((0, 1 + self._neg_num), np.int64)
        if starts.dtype.kind not in "iu" or starts.min() < 0 or starts.max() >= self._num_nodes:
            raise UserError(
                f"Start nodes must be rows, from 0 to {self._num_nodes - 1}. "
                "graph.ids.rows_of(ids) turns ids into rows."
            )
        call = next(self._calls)
        walk_key, window_key, negative_key = (
            stream_key(self._seed, purpose, call) for purpose in ("walk", "window", "negative")
        )
        # The node is part of the item, so that ranks with different shares draw differently.
        items = starts.astype(np.int64) << 32 | np.arange(len(starts))
        walks = self._walker.walk(starts.astype(np.int32), items, self._walk_len, walk_key)
        windows = 1 + Distribution(self._win_size).draw(items, self._walk_len, window_key)

        steps = np.arange(self._walk_len)
        distance = np.abs(steps[:, None] - steps)
        alive = walks >= 0
        paired = (distance > 0) & (distance <= windows[:, :, None])
        walk, centre, context = np.nonzero(paired & alive[:, :, None] & alive[:, None, :])
        pair_items = (items[walk] * self._walk_len + centre) * self._walk_len + context
        negatives = self._negatives.draw(walks, pair_items, self._neg_num, negative_key)
        dsts = np.column_stack([walks[walk, context], negatives])
        return walks[walk, centre, None].astype(np.int64), dsts.astype(np.int64)
