"""`init_from`: starts the tables from old vectors, matched by id."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.tables import CONTEXT_TABLE, NODE_TABLE
from pgl_dist.runs.checkpoints import constant_tensors
from pgl_dist.runs.run import Run, load_run
from pgl_dist.runs.word2vec import read_word2vec
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.store import TableStore, TableView, block_name

log = logging.getLogger(__name__)

_Blocks = list[TensorFile] | list[np.ndarray]  # a stored table's columns, from left to right
# Old rows are already trained. At the full rate, a short run adds more noise than it takes away.
_OLD_RATE_SCALE = 0.2
_RATE_SCALE = ".rate_scale"
_ROUNDS = 3  # how many hops from an old node a new one may be, to start from its neighbours


def warm_start(models: list[TableStore[Any]], graph: Graph, config: SkipGramConfig) -> None:
    """A resumed job takes only the rows' rates, from its checkpoint, which has the tables too."""
    if not (config.resume and _resume_rate_scales(models, Path(str(config.output)))):
        _start_from_source(models, graph, config)


def rate_scale_tensors(models: list[TableStore[Any]]) -> dict[str, np.ndarray]:
    """What a checkpoint needs to know of a warm start, which is the same on every rank."""
    return {
        f"{name}{_RATE_SCALE}": scales for m in models for name, scales in m.rate_scales.items()
    }


def _resume_rate_scales(models: list[TableStore[Any]], run: Path) -> bool:
    saved = constant_tensors(run / "checkpoint", _RATE_SCALE)
    for tables in models:
        for table in tables.tables:
            scales = saved.get(f"{table.name}{_RATE_SCALE}")
            # Another length means another graph, which the job refuses by its fingerprint.
            if scales is not None and len(scales) == tables.num_rows:
                tables.rate_scales[table.name] = scales
    return bool(saved)


def _start_from_source(models: list[TableStore[Any]], graph: Graph, config: SkipGramConfig) -> None:
    source, embed_size = str(config.init_from), config.embed_size
    old_ids, stored = _open(Path(source).expanduser(), config)
    if (width := sum(block.shape[1] for block in stored[NODE_TABLE])) != embed_size:
        raise UserError(f"init_from: {source} has {width} columns. Set embed_size={width}.")
    if config.freeze and config.joins_orders and not _is_joined(Path(source).expanduser()):
        raise UserError(
            f"order=both scales each half of a vector, so freeze=true cannot keep those of {source}"
            ", which is not a run of order=both. Set order=second, or freeze=false."
        )
    rows = graph.ids.rows_of(old_ids.values)
    old = np.zeros(graph.num_nodes, bool)
    old[rows[rows >= 0]] = True
    if not old.any():
        raise UserError(
            f"init_from: no id of {source}, such as '{old_ids[0]}', is a node of this graph, whose "
            f"ids look like '{graph.ids[0]}'. Check that both name their nodes alike."
        )
    rate_scales = np.where(old, 0 if config.freeze else _OLD_RATE_SCALE, 1).astype(np.float32)
    loaded = [(m, table) for m in models for table in m.tables if table.name in stored]
    for tables, table in loaded:
        _copy_columns(stored[table.name], rows, tables.columns, tables.view(table.name))
        tables.rate_scales[table.name] = rate_scales
    placed = _start_from_neighbours(graph, old, [m.view(table.name) for m, table in loaded])
    log.info(
        "init_from: %s nodes keep their vectors, %s start from their neighbours and %s at random. "
        "%s old ids are not in this graph.",
        *(f"{n:,}" for n in (old.sum(), placed, (~old).sum() - placed, (rows < 0).sum())),
    )


def _is_joined(path: Path) -> bool:
    return path.is_dir() and _rework(load_run(path)) == (False, True)


def _rework(run: Run) -> tuple[bool, bool]:
    """Whether the run's vectors were propagated, and whether they were joined from two orders."""
    return bool(run.config.get("propagate")), run.config.get("order") == "both"


def _open(path: Path, config: SkipGramConfig) -> tuple[NodeIds, dict[str, _Blocks]]:
    if not path.is_dir():
        ids, vectors = read_word2vec(path)
        return ids, {NODE_TABLE: [vectors]}
    run = load_run(path)
    # Vectors that were propagated or joined differ from their tables. Only a job that does the
    # same to the tables gets the same vectors back from them.
    alike = _rework(run) in ((False, False), (config.propagate, config.joins_orders))
    if run.config.trainer != "skipgram" or not alike:
        return run.ids, {NODE_TABLE: [run.embeddings]}
    blocks = range(run.config.num_emb_part)
    shared = run.config.shared_embedding or run.config.get("order") == "first"
    names = [NODE_TABLE] if shared else [NODE_TABLE, CONTEXT_TABLE]
    folder = run.path / "model"
    return run.ids, {n: [TensorFile(folder / block_name(n, b)) for b in blocks] for n in names}


def _copy_columns(blocks: _Blocks, rows: np.ndarray, columns: slice, target: TableView) -> None:
    """Reads only the blocks that overlap this rank's columns, and those in pieces."""
    first = 0
    for block in blocks:
        begin, end = max(first, columns.start), min(first + block.shape[1], columns.stop)
        for run in row_runs(len(rows), 4 * block.shape[1]) if begin < end else ():
            piece = block.read(run) if isinstance(block, TensorFile) else block[run]
            kept = rows[run] >= 0
            own = slice(begin - columns.start, end - columns.start)
            target.strip(own)[rows[run][kept]] = piece[kept, begin - first : end - first]
        first += block.shape[1]


def _start_from_neighbours(graph: Graph, old: np.ndarray, views: list[TableView]) -> int:
    """Gives new rows the mean of their placed neighbours, either way. Returns how many got one."""
    if old.all():
        return 0
    from scipy.sparse import csr_matrix

    weights = np.ones(len(graph.neighbors), np.float32) if graph.weights is None else graph.weights
    arcs = csr_matrix((weights, graph.neighbors, graph.offsets), (graph.num_nodes,) * 2)
    new = np.flatnonzero(~old)
    links = (arcs[new] + arcs[:, new].T).tocsr() if graph.directed else arcs[new]
    placed = old.copy()
    for _ in range(_ROUNDS):
        usable = links.multiply(placed[None, :]).tocsr()
        totals = np.asarray(usable.sum(axis=1)).ravel()
        reached = np.flatnonzero((totals > 0) & ~placed[new])
        for view in views:
            for run in row_runs(len(reached), 4 * view.shape[1]):
                own = reached[run]
                view[new[own]] = _weighted_sums(usable[own], view) / totals[own, None]
        placed[new[reached]] = True
    return int(placed.sum() - old.sum())


def _weighted_sums(weights: Any, view: TableView) -> np.ndarray:
    """The product of a sparse matrix and a table, reading only the rows needed, in chunks."""
    weights.eliminate_zeros()
    needed = np.unique(weights.indices)
    sums = np.zeros((weights.shape[0], view.shape[1]), np.float32)
    for run in row_runs(len(needed), 4 * view.shape[1]):
        sums += weights[:, needed[run]] @ view[needed[run]]
    return sums
