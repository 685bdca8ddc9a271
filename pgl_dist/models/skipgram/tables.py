"""Skip-gram's two tables, of nodes and of their contexts, and how a job shards them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.run_vectors import run_has
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.runs.run import Run
from pgl_dist.sampling.keys import stream_key
from pgl_dist.storage.chunks import Rows
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.joined import JoinedRows, join_blocks
from pgl_dist.tables.sharding import ReplicatedSharding, Sharding
from pgl_dist.tables.store import Array, Table, TableSpec, TableStore, block_name

# PGL's names.
NODE_TABLE, CONTEXT_TABLE = "node_embedding", "v_node_embedding"
# An update of a smoothed run trains no table. It keeps those of the last full run under this
# prefix, with the run's row for each of their rows.
KEPT, KEPT_ROWS = "full_run_", "full_run_rows"
# Over a whole run, at least. With fewer, plain tables of many copies learn little.
_MERGES_A_COPY = 10

StoreClass = Callable[[TableSpec, Sharding, int], TableStore[Any]]


def node_table(store: TableStore[Array]) -> Table[Array]:
    return store.tables[0]


def context_table(store: TableStore[Array]) -> Table[Array]:
    """The node table, where nodes are their own contexts."""
    return store.tables[-1]


@dataclass(frozen=True)
class ModelPart:
    """A model that the job trains. LINE's joined orders are two, side by side."""

    blocks: range  # its column blocks, over all ranks
    shared: bool  # whether nodes are their own contexts


def model_parts(config: ResolvedSkipGram) -> list[ModelPart]:
    blocks, half = range(config.num_emb_part), config.num_emb_part // 2
    if config.joins_orders:
        return [ModelPart(blocks[:half], True), ModelPart(blocks[half:], False)]
    return [ModelPart(blocks, config.shared_embedding or config.order == "first")]


def most_ranks(config: ResolvedSkipGram) -> int:
    """That can share one copy. Each needs a block of columns, which dealt rows too are saved by."""
    return len(model_parts(config)[0].blocks)


def make_sharding(config: ResolvedSkipGram, group: Group) -> Sharding:
    """One rank holds one whole copy, whichever sharding is asked for. Rows that are dealt are
    saved and smoothed by columns."""
    if config.sharding == "replicated" and group.size > 1:
        merges = 1 if config.smooths else -(-_MERGES_A_COPY * group.size // max(1, config.epoch))
        return ReplicatedSharding(config.batch_size, config.merge_every, group, merges)
    blocks = most_ranks(config)
    if blocks < group.size:
        each = " an order" if config.joins_orders else ""
        raise UserError(
            f"The tables have {blocks} column blocks{each}, which is too few for {group.size} "
            "ranks. Use fewer ranks, or raise num_emb_part (at most embed_size, and fixed once a "
            "run starts)."
        )
    return Sharding(config.batch_size, group)


def make_store(
    store_class: StoreClass,
    num_nodes: int,
    config: ResolvedSkipGram,
    sharding: Sharding,
    part: ModelPart,
) -> TableStore[Any]:
    return started(
        store_class(table_spec(num_nodes, config, part), sharding, config.threads), config
    )


def started(store: TableStore[Any], config: ResolvedSkipGram) -> TableStore[Any]:
    """Node rows start at random, and context rows at zero."""
    store.fill_uniform(NODE_TABLE, config.init_range, initial_key(config))
    return store


def table_spec(num_nodes: int, config: ResolvedSkipGram, part: ModelPart) -> TableSpec:
    return TableSpec(
        names=(NODE_TABLE,) if part.shared else (NODE_TABLE, CONTEXT_TABLE),
        rows=num_nodes,
        width=config.embed_size,
        num_blocks=config.num_emb_part,
        blocks=part.blocks,
        dtype=config.table_dtype,
        optimizer=config.optimizer,
    )


def initial_key(config: ResolvedSkipGram) -> int:
    return stream_key(config.seed, "initial rows")


def saved_table(folder: Path, table: str, blocks: range, rows: int) -> JoinedRows:
    """Some blocks of a table, from a checkpoint or from a run's model."""
    return join_blocks([TensorFile(folder / block_name(table, block)) for block in blocks], rows)


def table_rows(run: Run) -> np.ndarray | None:
    """A finished run's row for each row of its tables. None if they are the same."""
    name = f"model/{KEPT_ROWS}"
    return TensorFile(run.file(name)).read() if run_has(run.path, name) else None


def run_tables(run: Run) -> list[Rows]:
    """A finished run's node table, and its context table if the model has one."""
    model, rows = run.file("model"), table_rows(run)
    prefix, count = ("", len(run.ids)) if rows is None else (KEPT, len(rows))
    names = [prefix + NODE_TABLE]
    if any(model.glob(f"{prefix}{CONTEXT_TABLE}_*")):
        names.append(prefix + CONTEXT_TABLE)
    return [saved_table(model, name, range(run.config.num_emb_part), count) for name in names]
