"""The tiles of DeepWalk and node2vec: one walk from each node."""

import math
from functools import cached_property

import numpy as np

from pgl_dist._native.sampling import BiasedWalker, Walker
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram, SkipGramConfig
from pgl_dist.sampling.keys import stream_key
from pgl_dist.sampling.negatives import NegativeSampler
from pgl_dist.sampling.tiles import Tiles, walk_lengths, window_layout, window_weights

# A pooled negative stands for this many single ones at most. Heavier ones lower the quality.
_HEAVIEST_NEGATIVE = 64
_SMALLEST_POOL, _LARGEST_POOL = 16, 128


def default_pool(config: SkipGramConfig, window: int) -> int:
    pairs = window_weights(config.walk_len, window).sum()
    if config.model == "line":
        pairs = config.walk_len
    needed = pairs * config.neg_num * config.neg_weight / _HEAVIEST_NEGATIVE
    return max(_SMALLEST_POOL, config.neg_num, min(4 * math.ceil(needed / 4), _LARGEST_POOL))


class DeepWalkSampler:
    def __init__(
        self, graph: Graph, config: ResolvedSkipGram, around: np.ndarray | None = None
    ) -> None:
        self.graph, self._config = graph, config
        self.biased = not (config.p or 1) == (config.q or 1) == 1
        self.starts = graph.nodes if around is None or not len(around) else around
        self.layout = window_layout(
            config.walk_len, config.win_size, config.neg_pool, config.neg_num * config.neg_weight
        )

    @cached_property
    def walker(self) -> Walker | BiasedWalker:
        """Making it reads the whole graph, which GPUs that share their uploads never need."""
        graph, config = self.graph, self._config
        arrays = (graph.offsets, graph.neighbors, graph.weights)
        if self.biased:
            return BiasedWalker(*arrays, config.p or 1, config.q or 1, config.sample_workers)
        return Walker(*arrays, config.sample_workers)

    @cached_property
    def negatives(self) -> NegativeSampler:
        return NegativeSampler(self.graph, self._config.neg_sample_type)

    def keys(self, epoch: int) -> tuple[int, int]:
        """The keys of an epoch's walks and of its negatives."""
        seed = self._config.seed
        return stream_key(seed, "walk", epoch), stream_key(seed, "negative", epoch)

    def walk(self, starts: np.ndarray, items: np.ndarray, epoch: int) -> np.ndarray:
        key, _ = self.keys(epoch)
        return self.walker.walk(starts, items, self._config.walk_len, key)

    def tiles(self, walks: np.ndarray, items: np.ndarray, epoch: int) -> Tiles:
        _, key = self.keys(epoch)
        negatives = self.negatives.draw_batches(
            walks, items, self.layout.negatives, key, self._config.batch_size
        )
        return Tiles(np.concatenate([walks, negatives], axis=1), walk_lengths(walks))
