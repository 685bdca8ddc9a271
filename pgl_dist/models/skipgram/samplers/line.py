"""LINE's tiles. A "walk" is walk_len / 2 separate edges, each as its source and then its target."""

import numpy as np

from pgl_dist._native.sampling import Walker
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.sampling.keys import stream_key
from pgl_dist.sampling.negatives import NegativeSampler, by_weight, node_weights
from pgl_dist.sampling.tiles import TileLayout, Tiles


class LineSampler:
    """Arcs are drawn by weight from the whole graph: a source by its summed weight, then a step."""

    def __init__(
        self, graph: Graph, config: ResolvedSkipGram, around: np.ndarray | None = None
    ) -> None:
        self._config = config
        weights = node_weights(graph, power=1)
        self.starts = graph.nodes  # only their number matters
        if around is not None and weights[around].any():  # evenly, or hubs would take all draws
            self.starts = around
            weights = np.isin(graph.nodes, around) * (weights > 0) * 1.0
        self._sources = by_weight(weights / (weights.max() or 1))
        self._walker = Walker(graph.offsets, graph.neighbors, graph.weights, config.sample_workers)
        self._negatives = NegativeSampler(graph, config.neg_sample_type)

        length, pool = config.walk_len, config.neg_pool
        dense = np.zeros((length, length + pool), np.float32)
        sources = np.arange(0, length, 2)
        dense[sources, sources + 1] = 1
        if not graph.directed:  # the reverse arc is as likely, and needs no more rows
            dense[sources + 1, sources] = 1
        negative = config.neg_num * config.neg_weight / pool
        dense[:, length:] = dense.sum(axis=1, keepdims=True) * negative
        self.layout = TileLayout(length, pool, 1, lambda _: dense)

    def walk(self, starts: np.ndarray, items: np.ndarray, epoch: int) -> np.ndarray:
        seed, edges = self._config.seed, self._config.walk_len // 2
        sources = self._sources.draw(items, edges, stream_key(seed, "source", epoch)).ravel()
        edge_items = (items[:, None] * edges + np.arange(edges)).ravel()
        arcs = self._walker.walk(sources, edge_items, 2, stream_key(seed, "walk", epoch))
        return arcs.reshape(len(items), 2 * edges)

    def tiles(self, walks: np.ndarray, items: np.ndarray, epoch: int) -> Tiles:
        key = stream_key(self._config.seed, "negative", epoch)
        negatives = self._negatives.draw_batches(
            walks, items, self.layout.negatives, key, self._config.batch_size
        )
        return Tiles(np.concatenate([walks, negatives], axis=1), np.zeros(len(walks), np.int32))
