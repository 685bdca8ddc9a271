"""metapath2vec's tiles: walks that repeat a metapath, and negatives of each target's type."""

import numpy as np

from pgl_dist._native.sampling import TypedWalker
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.sampling.keys import stream_key
from pgl_dist.sampling.metapaths import MetapathSchema, RelationWalker
from pgl_dist.sampling.negatives import NegativeSampler
from pgl_dist.sampling.tiles import TileLayout, Tiles, walk_lengths, window_weights


class MetapathSampler:
    """A start is a metapath and a node of its first type, numbered over all metapaths.

    A walk ends with one more column, which holds its metapath. A tile's shape is its metapath and
    its length, and its pool of negatives is divided among the metapath's types.
    """

    def __init__(
        self, graph: Graph, config: ResolvedSkipGram, around: np.ndarray | None = None
    ) -> None:
        self._config, schema = config, MetapathSchema(graph)
        self._cycles = list(map(schema.cycle, config.metapaths or schema.default_metapaths()))
        self._walker = TypedWalker(
            graph.offsets, graph.neighbors, graph.weights, schema.bounds, config.sample_workers
        )
        self._by_relation = {
            path: RelationWalker(graph, schema, cycle, config.sample_workers)
            for path, cycle in enumerate(self._cycles)
            if any(cycle.relations)
        }
        first_types = (schema.rows(cycle.types[0]) for cycle in self._cycles)
        self._first_rows = [np.arange(rows.start, rows.stop) for rows in first_types]
        for path, walker in self._by_relation.items():
            self._first_rows[path] = walker.starts
        self._first_starts = np.cumsum([0, *map(len, self._first_rows)])
        self.starts = np.arange(self._first_starts[-1])
        if around is not None and (near := np.isin(np.concatenate(self._first_rows), around)).any():
            self.starts = self.starts[near]

        # By metapath, the type of each position of the walk, and of the pool.
        self._types = [np.resize(cycle.types, config.walk_len) for cycle in self._cycles]
        self._pools = np.stack([_pool_types(types, config.neg_pool) for types in self._types])
        self._negatives = {
            kind: NegativeSampler(graph, config.neg_sample_type, schema.rows(kind))
            for kind in np.unique(self._pools).tolist()
        }
        self._band = window_weights(config.walk_len, config.win_size)
        shapes = len(self._cycles) * (config.walk_len + 1)
        self.layout = TileLayout(config.walk_len, config.neg_pool, shapes, self._weights)

    def walk(self, starts: np.ndarray, items: np.ndarray, epoch: int) -> np.ndarray:
        key, length = stream_key(self._config.seed, "walk", epoch), self._config.walk_len
        walks = np.empty((len(starts), length + 1), np.int32)
        walks[:, -1] = np.searchsorted(self._first_starts, starts, side="right") - 1
        for path, cycle in enumerate(self._cycles):
            own = walks[:, -1] == path
            rows = self._first_rows[path][starts[own] - self._first_starts[path]].astype(np.int32)
            if path in self._by_relation:
                walks[own, :-1] = self._by_relation[path].walk(rows, items[own], length, key)
            else:
                walks[own, :-1] = self._walker.walk(rows, items[own], length, key, cycle.types)
        return walks

    def tiles(self, walks: np.ndarray, items: np.ndarray, epoch: int) -> Tiles:
        config, paths, walks = self._config, walks[:, -1], walks[:, :-1]
        pools = self._pools[paths]
        negatives = np.empty(pools.shape, np.int32)
        for kind, sampler in self._negatives.items():
            key = stream_key(config.seed, "negative", epoch, kind)
            drawn = sampler.draw_batches(walks, items, pools.shape[1], key, config.batch_size)
            np.copyto(negatives, drawn, where=pools == kind)
        shapes = paths * np.int32(config.walk_len + 1) + walk_lengths(walks)
        return Tiles(np.concatenate([walks, negatives], axis=1), shapes)

    def _weights(self, shape: int) -> np.ndarray:
        config, size = self._config, self._config.walk_len
        path, length = divmod(shape, size + 1)
        pool = self._pools[path]
        dense = np.zeros((size, size + len(pool)), np.float32)
        dense[:length, :length] = self._band[:length, :length]
        # Each pair spreads its negatives' weight over the pool's nodes of its target's type.
        spread = (self._types[path][:, None] == pool) / np.bincount(pool)[pool]
        dense[:, size:] = dense[:, :size] @ spread * (config.neg_num * config.neg_weight)
        return dense


def _pool_types(types: np.ndarray, size: int) -> np.ndarray:
    """Gives each type of a walk one place in the pool, and the rest by its share of the walk."""
    distinct = np.unique(types)
    if size < len(distinct):
        raise UserError(
            f"neg_pool={size} cannot hold a negative for each of a metapath's {len(distinct)} "
            "types. Raise neg_pool."
        )
    rest = size - len(distinct)
    spaced = np.sort(types)[(2 * np.arange(rest) + 1) * len(types) // max(1, 2 * rest)]
    return np.sort(np.concatenate([distinct, spaced]))
