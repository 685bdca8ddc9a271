"""The memory and the disk that a skip-gram job needs. docs/scale.md derives them."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.devices import memory
from pgl_dist.graph.adjacency import SHARE_OF_MEMORY
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.tables import model_parts
from pgl_dist.sampling.tiles import TileLayout
from pgl_dist.spectral.host_shard import STRIP_BYTES

Needs = dict[str, int]  # bytes, by purpose

# Bytes a node.
_SAMPLER_BYTES = 16  # the start nodes, an epoch's order and the negatives' alias table
_SCALE_BYTES = 40  # smoothing's degrees, weights and scales, and the nodes' new numbers


def sampler_bytes(graph: Graph) -> int:
    """A weighted walk draws each step from an alias table."""
    return _SAMPLER_BYTES * graph.num_nodes + 8 * len(graph.neighbors) * graph.weighted


@dataclass(frozen=True)
class Footprint:
    """Of the fullest rank, where `ranks` hold `copies` of the model between them."""

    graph: Graph
    layout: TileLayout
    config: ResolvedSkipGram
    ranks: int = 1
    copies: int = 1
    merged_rows: int = 0  # that a copy remembers from one merge to the next

    def on_host(self) -> dict[str, Needs]:
        """By phase. Each phase frees what the next does not list."""
        config, nodes = self.config, self.graph.num_nodes
        training = self._step() if config.device == "cpu" else {}
        if not config.runs_cuda_kernels:
            training["the rows as last merged"] = self.merged_rows * self._row_bytes(4)
        training["the samplers"] = sampler_bytes(self.graph)
        phases = {"training": training}
        if not config.smooths:
            return phases
        columns = -(-config.embed_size // self.ranks)
        # A directed graph is copied, with each arc as an edge: its source, then both directions.
        copied = self._arcs * self.graph.directed
        sources, copy = 4 * copied, (8 + 8 * self.graph.weighted) * copied
        copy = min(copy, int(memory.host_memory() * SHARE_OF_MEMORY))  # the rest is on the disk
        row = self._value_bytes * columns
        vectors = nodes * (row + min(row, STRIP_BYTES) + _SCALE_BYTES)
        scored = self.graph.labels is not None or config.holds_edges_out
        kept = training if scored and 0 < (config.eval_every or 0) < config.epoch else {}
        return phases | {
            "copying": kept | {"the undirected graph": sources + copy},
            "smoothing": kept | {"the undirected graph": copy, "the smoothed vectors": vectors},
        }

    def on_gpu(self) -> dict[str, Needs]:
        """By phase. The graph and the smoothing go to the GPU only if there is room for them."""
        needs, nodes = self._step(), self.graph.num_nodes
        if self.config.runs_cuda_kernels:
            needs["the index of a batch's rows"] = nodes * int(4 * self._tables)
            merged = nodes * self._row_bytes(self._value_bytes)
            needs["the rows as last merged"] = merged if self.merged_rows else 0
        return {"training": needs}

    def graph_bytes(self) -> int:
        return (4 + 4 * self.graph.weighted) * self._arcs + 8 * self.graph.num_nodes

    def checkpoint_bytes(self) -> int:
        whole = Footprint(self.graph, self.layout, self.config)
        return self.graph.num_nodes * whole._row_bytes(self._value_bytes)

    def output_bytes(self) -> int:
        return 4 * self.config.embed_size * self.graph.num_nodes

    @property
    def _arcs(self) -> int:
        return len(self.graph.neighbors)

    @property
    def _value_bytes(self) -> int:
        return np.dtype(self.config.table_dtype).itemsize

    @property
    def _blocks(self) -> int:
        return -(-self.config.num_emb_part // (self.ranks // self.copies))

    @property
    def _width(self) -> int:
        return self.config.embed_size * self._blocks // self.config.num_emb_part

    @property
    def _tables(self) -> float:
        """Of the whole width. LINE's joined orders have three of half the width."""
        return float(np.mean([1 if part.shared else 2 for part in model_parts(self.config)]))

    def _row_bytes(self, value_bytes: int) -> int:
        """A node's rows in all tables, with the optimizer's state."""
        state = {"sgd": 0, "adagrad": self._blocks, "adam": 2 * self._width}[self.config.optimizer]
        return int(self._tables * (value_bytes * self._width + 4 * state))

    def _step(self) -> Needs:
        nodes, state = self.graph.num_nodes, self._row_bytes(0)
        return {
            "the tables": nodes * (self._row_bytes(self._value_bytes) - state),
            "the optimizer": nodes * state,
            "a batch": self._batch_bytes(),
        }

    def _batch_bytes(self) -> int:
        config, layout, nodes = self.config, self.layout, self.graph.num_nodes
        walks = min(config.batch_size, nodes) // self.copies
        contexts = layout.walk_len + layout.negatives
        if config.runs_cuda_kernels:  # a row of directions for each position of each tile
            from pgl_dist.models.skipgram.cuda.tile_plan import batches_per_step, positions_of

            own_batch = -(-config.batch_size // self.copies)
            tiles = min(nodes, batches_per_step(nodes, layout, config) * own_batch)
            return tiles * positions_of(layout) * self._width * (8 if config.deterministic else 4)
        if config.engine == "program":  # the vectors and their steps, and four arrays of scores
            vectors = 8 * (layout.walk_len + contexts) * self._width
            return walks * (vectors + 16 * layout.walk_len * contexts)
        synchronous = config.deterministic or self.ranks > self.copies
        return walks * 4 * layout.walk_len * layout.negatives * synchronous
