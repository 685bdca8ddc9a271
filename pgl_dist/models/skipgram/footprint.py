"""The memory and the disk that a skip-gram job needs. docs/scale.md derives them."""

from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.devices import memory
from pgl_dist.graph.adjacency import SHARE_OF_MEMORY
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.layout import Layout
from pgl_dist.models.skipgram.smoothing import sampled_rows
from pgl_dist.models.skipgram.tables import model_parts
from pgl_dist.sampling.tiles import TileLayout
from pgl_dist.spectral import locality
from pgl_dist.spectral.host_shard import STRIP_BYTES
from pgl_dist.storage import spool
from pgl_dist.storage.array_files import is_mapped
from pgl_dist.storage.chunks import CHUNK_BYTES

Needs = dict[str, int]  # bytes, by purpose

PROCESS_BYTES = 160 << 20  # Python, its libraries, and the chunks that rows move in
PADDLE_BYTES = 250 << 20  # more, where Paddle is imported
# Bytes a node.
_SAMPLER_BYTES = 16  # the start nodes, an epoch's order and the negatives' alias table
_SCALE_BYTES = 40  # smoothing's degrees, weights and scales, and the nodes' new numbers


def sampler_bytes(graph: Graph) -> int:
    """A weighted walk draws each step from an alias table."""
    return _SAMPLER_BYTES * graph.num_nodes + 8 * len(graph.neighbors) * graph.weighted


@dataclass(frozen=True)
class Footprint:
    """Of the fullest rank."""

    graph: Graph
    tiles: TileLayout
    config: ResolvedSkipGram
    layout: Layout
    imports_paddle: bool = False

    def on_host(self) -> dict[str, Needs]:
        """By phase. Each phase frees what the next does not list."""
        config, layout = self.config, self.layout
        always = {"the program": self.program_bytes()}
        if not is_mapped(self.graph.neighbors):
            always["the graph"] = self.graph_bytes()
        training = {"the samplers": sampler_bytes(self.graph)}
        if config.device == "cpu":
            training["a batch"] = self._batch_bytes()
            if layout.turns > 1 or not layout.on_disk:
                training |= self._tables(self._working_rows)
        elif layout.turns > 1 and not layout.on_disk:
            training |= self._tables(self._own_rows)
        if layout.copies > 1 and not config.runs_cuda_kernels:
            training["the rows as last merged"] = self._own_rows * self._row_bytes(
                self._value_bytes
            )
        phases = {"training": training}
        if config.smooths:
            phases |= self._smoothing(training)
        return {phase: always | needs for phase, needs in phases.items()}

    def on_gpu(self) -> Needs:
        """The graph and the smoothing go to the GPU only if there is room for them."""
        rows = self._working_rows
        needs = self._tables(rows) | {"a batch": self._batch_bytes()}
        if self.config.runs_cuda_kernels:
            needs["the index of a batch's rows"] = rows * int(4 * self._num_tables)
            if self.layout.copies > 1:
                needs["the rows as last merged"] = rows * self._row_bytes(self._value_bytes)
        return needs

    def on_disk(self) -> Needs:
        """Of all ranks, at the fullest moment: once the last checkpoint is written."""
        layout, values = self.layout, self.graph.num_nodes * self.config.embed_size
        tables = self.table_bytes_on_disk()
        later = {"the vectors": 4 * values}
        if self.config.smooths:  # which frees the tables before the vectors are written
            later["smoothing"] = self._value_bytes * values * bool(layout.strip_columns)
            if tables > sum(later.values()):
                later = {"the tables": tables}
        else:
            later["the tables"] = tables
        return {"a checkpoint": self.checkpoint_bytes()} | later

    def table_bytes_on_disk(self) -> int:
        return self.checkpoint_bytes() * self.layout.copies * self.layout.on_disk

    def program_bytes(self) -> int:
        return PROCESS_BYTES + PADDLE_BYTES * self.imports_paddle

    def graph_bytes(self) -> int:
        return (4 + 4 * self.graph.weighted) * self._arcs + 8 * self.graph.num_nodes

    def checkpoint_bytes(self) -> int:
        whole = replace(self, layout=Layout())
        return self.graph.num_nodes * whole._row_bytes(self._value_bytes)

    @property
    def _arcs(self) -> int:
        return len(self.graph.neighbors)

    @property
    def _value_bytes(self) -> int:
        return np.dtype(self.config.table_dtype).itemsize

    @property
    def _own_rows(self) -> int:
        sharers = self.layout.ranks if self.layout.sharding == "rows" else 1
        return -(-self.graph.num_nodes // sharers)

    @property
    def _working_rows(self) -> int:
        return -(-self._own_rows // self.layout.turns)

    @property
    def _blocks(self) -> int:
        sharers = self.layout.ranks if self.layout.sharding == "columns" else 1
        return -(-self.config.num_emb_part // sharers)

    @property
    def _width(self) -> int:
        return self.config.embed_size * self._blocks // self.config.num_emb_part

    @property
    def _num_tables(self) -> float:
        """Of the whole width. LINE's joined orders have three of half the width."""
        return float(np.mean([1 if part.shared else 2 for part in model_parts(self.config)]))

    def _row_bytes(self, value_bytes: int) -> int:
        """A node's rows in all tables, with the optimizer's state."""
        state = {"sgd": 0, "adagrad": self._blocks, "adam": 2 * self._width}[self.config.optimizer]
        return int(self._num_tables * (value_bytes * self._width + 4 * state))

    def _tables(self, rows: int) -> Needs:
        state = self._row_bytes(0)
        values = self._row_bytes(self._value_bytes) - state
        return {"the tables": rows * values, "the optimizer": rows * state}

    def _smoothing(self, training: Needs) -> dict[str, Needs]:
        config, graph = self.config, self.graph
        # A directed graph is copied, with each arc as an edge: its source, then both directions.
        copied, arc_bytes = self._arcs * graph.directed, 4 + 4 * graph.weighted
        room = (config.memory_bytes or memory.host_memory()) * SHARE_OF_MEMORY
        copy = min(2 * arc_bytes * copied, int(room))  # the rest is on the disk
        if self.layout.strip_columns:
            row = 2 * self._value_bytes * self.layout.strip_columns
        else:
            row = self._value_bytes * -(-config.embed_size // self.layout.ranks)
            row += min(row, STRIP_BYTES)
        smoothing = {
            "the undirected graph": copy,
            "the smoothed vectors": graph.num_nodes * (row + _SCALE_BYTES),
        }
        sample = 4 * config.embed_size * min(graph.num_nodes, sampled_rows(config.embed_size))
        if sample > CHUNK_BYTES:  # for which PROCESS_BYTES has room
            smoothing["a sample of them"] = 2 * sample
        renumbered = 4 * (self._arcs + copied)  # a larger copy is on the disk
        if graph.num_nodes >= locality.FEWEST_NODES and renumbered <= spool.MOST_HELD_BYTES:
            smoothing["the renumbered graph"] = renumbered * arc_bytes // 4
        scored = graph.labels is not None or config.holds_edges_out
        kept = training if scored and 0 < (config.eval_every or 0) < config.epoch else {}
        return {
            "copying": kept | {"the undirected graph": 4 * copied + copy},
            "smoothing": kept | smoothing,
        }

    def _batch_bytes(self) -> int:
        config, tiles, rows = self.config, self.tiles, self._working_rows
        shares_columns = self.layout.sharding == "columns"
        own_batch = -(-config.batch_size // (1 if shares_columns else self.layout.ranks))
        walks, contexts = min(own_batch, rows), tiles.walk_len + tiles.negatives
        if config.runs_cuda_kernels:  # a row of directions for each position of each tile
            from pgl_dist.models.skipgram.cuda.tile_plan import batches_per_step, positions_of

            at_once = min(rows, batches_per_step(rows, own_batch, tiles, config) * own_batch)
            return at_once * positions_of(tiles) * self._width * (8 if config.deterministic else 4)
        if config.engine == "program":  # the vectors and their steps, and four arrays of scores
            vectors = 8 * (tiles.walk_len + contexts) * self._width
            return walks * (vectors + 16 * tiles.walk_len * contexts)
        synchronous = config.deterministic or (shares_columns and self.layout.ranks > 1)
        return walks * 4 * tiles.walk_len * tiles.negatives * synchronous
