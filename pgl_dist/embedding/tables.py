"""One rank's columns of the embedding tables, and of their optimizer state."""

import mmap
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pgl_dist._native.embedding import fill_uniform
from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.sampling.keys import stream_key

# PGL's names.
NODE_TABLE, CONTEXT_TABLE = "node_embedding", "v_node_embedding"
_STATES = {"sgd": (), "adagrad": ("adagrad",), "adam": ("adam_mean", "adam_square")}


def block_name(table: str, block: int) -> str:
    return f"{table}_part{block}"


@dataclass(frozen=True)
class Table:
    name: str
    values: np.ndarray  # float32 [nodes, this rank's columns]
    states: dict[str, np.ndarray]  # like `values`, but Adagrad's has one column a block

    def arrays(self) -> dict[str, np.ndarray]:
        """The values as `TABLE`, and the state as `TABLE.STATE`."""
        return {self.name: self.values} | {f"{self.name}.{k}": a for k, a in self.states.items()}


class Tables:
    """Tables are cut into blocks of columns. A rank holds its run of blocks as one array,
    or all of them if the tables are replicated. With a `span`, only those blocks are dealt out."""

    def __init__(
        self,
        num_nodes: int,
        config: SkipGramConfig,
        rank: int,
        ranks: int,
        span: range | None = None,
    ) -> None:
        assert config.num_emb_part and config.init_range and config.threads
        parts = config.num_emb_part
        self.span = span = span or range(parts)
        self._own_blocks = own = span[
            even_slice(len(span), rank, ranks)
        ]  # those that this rank saves
        self.blocks = held = span if config.sharding == "replicated" else own
        starts = [config.embed_size * block // parts for block in range(held.start, held.stop + 1)]
        self.columns = slice(starts[0], starts[-1])  # in the whole table
        self.bounds = [start - starts[0] for start in starts]  # of the blocks, in this rank's array
        self.rate_scales: dict[
            str, np.ndarray
        ] = {}  # by table, float32 [nodes]: a factor on the step
        self.width = self.bounds[-1]

        def table(name: str) -> Table:
            columns = len(self.blocks) if config.optimizer == "adagrad" else self.width
            states = {state: zero_table(num_nodes, columns) for state in _STATES[config.optimizer]}
            return Table(name, zero_table(num_nodes, self.width), states)

        self.node = table(NODE_TABLE)
        self.context = self.node if config.shared_embedding else table(CONTEXT_TABLE)
        self.distinct = [self.node] if config.shared_embedding else [self.node, self.context]
        key = stream_key(config.seed, "initial rows")
        fill_uniform(self.node.values, starts[0], config.init_range, key, config.threads)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for table in self.distinct for name, array in table.arrays().items()}

    def own_columns(self) -> tuple[slice, np.ndarray]:
        """The node table's columns that are this rank's own: their place in it, and a view."""
        first = self._own_blocks.start - self.blocks.start
        begin, end = self.bounds[first], self.bounds[first + len(self._own_blocks)]
        place = slice(self.columns.start + begin, self.columns.start + end)
        return place, self.node.values[:, begin:end]

    def views_by_block(self, *, own: bool = False) -> dict[str, np.ndarray]:
        """Every array cut into blocks, under names that do not depend on the ranks.

        Each block is the `own` of one rank, even where all ranks hold it.
        """
        views = {}
        for table in self.distinct:
            for index, (begin, end) in enumerate(pairwise(self.bounds)):
                if own and self.blocks[index] not in self._own_blocks:
                    continue
                name = block_name(table.name, self.blocks[index])
                views[name] = table.values[:, begin:end]
                for state, array in table.states.items():
                    columns = slice(index, index + 1) if state == "adagrad" else slice(begin, end)
                    views[f"{name}.{state}"] = array[:, columns]
        return views


def zero_table(rows: int, columns: int) -> np.ndarray:
    """Page-aligned, so that rows start on cache lines, and on huge pages, since rows are read at
    random and would otherwise miss the TLB each time."""
    memory = mmap.mmap(-1, rows * columns * 4, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # a kernel that is built without them
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(rows, columns)
