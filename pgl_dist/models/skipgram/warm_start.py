"""`init_from`: starts the tables from old vectors, matched by id."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.errors import UserError
from pgl_dist.graph.features import dense
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.tables import NODE_TABLE, run_tables, table_rows
from pgl_dist.runs.checkpoints import constant_tensors
from pgl_dist.runs.run import load_run
from pgl_dist.storage.chunks import ChosenRows, RowArray, chunks, read_rows, row_runs, runs_of
from pgl_dist.tables.joined import join_blocks
from pgl_dist.tables.store import Tables, TableView

log = logging.getLogger(__name__)

Stores = list[Tables]
# Old rows are already trained. At the full rate, a short run adds more noise than it takes away.
_OLD_RATE_SCALE = 0.2
_RATE_SCALE = ".rate_scale"
_ROUNDS = 3  # how many hops from an old node a new one may be, to start from its neighbours


@dataclass(frozen=True)
class _Source:
    ids: NodeIds
    vectors: RowArray
    tables: list[RowArray]  # what the node table starts from, and the context table if anything
    joins_orders: bool = False


def warm_start(
    stores: Stores, graph: Graph, lone: np.ndarray, config: SkipGramConfig, table: Any = None
) -> None:
    """A resumed job takes only the rows' rates, from its checkpoint, which has the tables too.

    `table` has vectors by id, in the place of the file `init_from`.
    """
    if not (config.resume and _resume_rate_scales(stores, Path(str(config.output)))):
        path = Path(str(config.init_from)).expanduser()
        source = _open(path, config) if table is None else _of_table(table)
        _start_from_source(stores, source, graph, lone, config)


def rate_scale_tensors(stores: Stores) -> dict[str, np.ndarray]:
    """What a checkpoint needs to know of a warm start, which is the same on every rank."""
    return {
        f"{name}{_RATE_SCALE}": scales for s in stores for name, scales in s.rate_scales.items()
    }


def _resume_rate_scales(stores: Stores, run: Path) -> bool:
    saved = constant_tensors(run / "checkpoint", _RATE_SCALE)
    for store in stores:
        for table in store.spec.names:
            scales = saved.get(f"{table}{_RATE_SCALE}")
            # Another length means another graph, which the job refuses by its fingerprint.
            if scales is not None and len(scales) == store.num_rows:
                store.rate_scales[table] = scales
    return bool(saved)


def _start_from_source(
    stores: Stores, source: _Source, graph: Graph, lone: np.ndarray, config: SkipGramConfig
) -> None:
    rows = graph.ids.rows_of(source.ids.values)  # by the source's row
    _check_fit(source, rows, graph, config)
    # Zeros stand for a node that no walk reached. Its row starts at random, as it did there.
    has_vector = np.concatenate([piece.any(axis=1) for piece in chunks(source.vectors)])
    rows_by_table = np.where(has_vector, rows, -1), rows
    old_scales = np.where(lone | config.freeze, 0, _OLD_RATE_SCALE).astype(np.float32)
    views = []
    for store in stores:
        for table, values, copied in zip(
            store.spec.names, source.tables, rows_by_table, strict=False
        ):
            _copy_rows(values, copied, store, table)
            store.rate_scales[table] = np.where(_marks(copied, graph), old_scales, 1)
            views.append(store.view(table))
        if config.smooths:  # a lone node's row is then given out as it is
            _copy_rows(source.vectors, np.where(lone[rows], rows, -1), store, NODE_TABLE)
    old = _marks(rows_by_table[0], graph)
    placed = _start_from_neighbours(graph, old, ~_marks(rows, graph), views)
    log.info(
        "init_from: %s nodes keep their vectors, %s start from their neighbours and %s at random. "
        "%s old ids are not in this graph.",
        f"{old.sum():,}",
        f"{placed:,}",
        f"{(~old).sum() - placed:,}",
        f"{(rows < 0).sum():,}",
    )


def _of_table(table: Any) -> _Source:
    from pgl_dist.data.nodes.files import read_features

    part = read_features(table, DataKeys())
    vectors, ids = np.asarray(dense(part.values), np.float32), NodeIds(part.ids)
    if not np.isfinite(vectors).all() or len(ids.values.unique()) < len(ids):
        raise UserError("init_from: the table needs one row for each id, with no blank cell.")
    return _Source(ids, vectors, [vectors])


def _open(path: Path, config: SkipGramConfig) -> _Source:
    if not path.is_dir():
        from pgl_dist.runs.word2vec import read_word2vec

        ids, vectors = read_word2vec(path)
        return _Source(ids, vectors, [vectors])
    run = load_run(path)
    if run.config.trainer != "skipgram":
        return _Source(run.ids, run.vector_file, [run.vector_file])
    # Vectors that were smoothed or joined differ from their tables. Only a job that does the
    # same to the tables gets the same vectors back from them.
    smoothed, joined = run.config.propagate, run.config.order == "both"
    tables: list[RowArray] = [run.vector_file]
    if (smoothed, joined) in ((False, False), (config.smooths, config.joins_orders)):
        tables, rows = list(run_tables(run)), table_rows(run)
        if rows is not None:  # the nodes that updates have added start as new ones do
            return _Source(run.ids.take(rows), ChosenRows(run.vector_file, rows), tables)
    return _Source(run.ids, run.vector_file, tables, joined and not smoothed)


def _check_fit(source: _Source, rows: np.ndarray, graph: Graph, config: SkipGramConfig) -> None:
    path, width = config.init_from, source.vectors.shape[1]
    if width != config.embed_size:
        raise UserError(f"init_from: {path} has {width} columns. Set embed_size={width}.")
    if config.freeze and config.joins_orders and not source.joins_orders:
        raise UserError(
            f"order=both scales each half of a vector, so freeze=true cannot keep those of {path}, "
            "which is not a run of order=both. Set order=second, or freeze=false."
        )
    if (rows < 0).all():
        raise UserError(
            f"init_from: no id of {path}, such as '{source.ids[0]}', is a node of this graph, "
            f"whose ids look like '{graph.ids[0]}'. Check that both name their nodes alike."
        )


def _marks(rows: np.ndarray, graph: Graph) -> np.ndarray:
    marks = np.zeros(graph.num_nodes, bool)
    marks[rows[rows >= 0]] = True
    return marks


def _copy_rows(source: RowArray, rows: np.ndarray, store: Tables, name: str) -> None:
    """`rows` has the store's row for each of the source's, or -1."""
    for run in runs_of(source):
        kept = rows[run] >= 0
        if kept.any():
            store.write_rows(name, rows[run][kept], read_rows(source, run)[kept, store.columns])


def _start_from_neighbours(
    graph: Graph, old: np.ndarray, new: np.ndarray, views: list[TableView]
) -> int:
    """Gives `new` rows the mean of their placed neighbours, either way. Returns how many."""
    if not new.any():
        return 0
    from pgl_dist.graph.neighbor_means import neighbor_means
    from pgl_dist.sampling.blocks import reverse_graph

    sides = [graph, reverse_graph(graph)] if graph.directed else [graph]
    placed = old.copy()
    for _ in range(_ROUNDS):
        waiting = np.flatnonzero(new & ~placed)
        places = np.where(placed, graph.nodes, -1)
        for view in views:
            floats = join_blocks([view], graph.num_nodes)
            for run in row_runs(len(waiting), 4 * view.shape[1]):
                means, found = neighbor_means(sides, waiting[run], places.take, floats)
                view.write(waiting[run][found], means[found])
                placed[waiting[run][found]] = True
    return int(placed.sum() - old.sum())
