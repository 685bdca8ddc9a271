"""Tiles: the form in which walks reach an engine.

A tile is one walk and its pool of negatives. Each of the walk's L nodes is scored against all
L + K nodes of the tile, and the tile's shape gives every such score a weight.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Tiles:
    nodes: np.ndarray  # int32 [tiles, L + K] rows: the walk, then negatives; -1 has no weight
    shapes: np.ndarray  # int32 [tiles]

    def __len__(self) -> int:
        return len(self.shapes)

    def batches(self, batch_size: int) -> Iterator["Tiles"]:
        for start in range(0, len(self), batch_size):
            stop = start + batch_size
            yield Tiles(self.nodes[start:stop], self.shapes[start:stop])


@dataclass(frozen=True)
class TileLayout:
    walk_len: int
    negatives: int
    num_shapes: int  # the last is that of a whole walk
    weights: Callable[[int], np.ndarray]  # from a shape to float32 [L, L + K]

    def all_weights(self) -> Iterator[np.ndarray]:
        return map(self.weights, range(self.num_shapes))

    def pairs(self) -> np.ndarray:
        """By shape, the summed weight of its positives, which the loss is divided by."""
        return np.array([weights[:, : self.walk_len].sum() for weights in self.all_weights()])


class TileSampler(Protocol):
    """A model's source of tiles. An item is a position in the epoch's order of `starts`."""

    layout: TileLayout
    starts: np.ndarray  # int32: what `walk` begins from, each once an epoch

    def walk(self, starts: np.ndarray, items: np.ndarray, epoch: int) -> np.ndarray:
        """int32 [len(starts), any]. Each rank calls this for its own share."""

    def tiles(self, walks: np.ndarray, items: np.ndarray, epoch: int) -> Tiles:
        """Completes whole batches of walks, which were gathered from all ranks."""


def walk_lengths(walks: np.ndarray) -> np.ndarray:
    """int32: the nodes of each walk before its padding."""
    lengths = np.full(len(walks), walks.shape[1], np.int32)
    ended = np.flatnonzero(walks[:, -1] < 0)
    lengths[ended] = (walks[ended] >= 0).sum(axis=1)
    return lengths


def window_weights(length: int, win_size: int) -> np.ndarray:
    """[length, length]: how often a window drawn from 1 to `win_size` reaches each pair."""
    distance = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    return np.where(distance > 0, np.maximum(win_size - distance + 1, 0) / win_size, 0)


def window_layout(walk_len: int, win_size: int, pool: int, negative_weight: float) -> TileLayout:
    """A walk's shape is its length. `negative_weight` is that of all of one pair's negatives."""
    band = window_weights(walk_len, win_size)

    def weights(length: int) -> np.ndarray:
        dense = np.zeros((walk_len, walk_len + pool), np.float32)
        dense[:length, :length] = band[:length, :length]
        dense[:, walk_len:] = dense.sum(axis=1, keepdims=True) * (negative_weight / pool)
        return dense

    return TileLayout(walk_len, pool, walk_len + 1, weights)
