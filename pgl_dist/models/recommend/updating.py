"""The recommender's update. It keeps the tuned constants, and fits the filter to all edges."""

from dataclasses import replace

import numpy as np

from pgl_dist.models.recommend.filter import Filter
from pgl_dist.models.recommend.histories import Interactions
from pgl_dist.models.recommend.model import Model
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import runs_of_rows
from pgl_dist.runs.graph_update import GraphUpdate
from pgl_dist.runs.update_job import Change
from pgl_dist.sampling.keys import generator
from pgl_dist.spectral.dense import map_blocks, serial_blas, transform

_NEW_ROWS_SCALE = 1e-4  # lets new items fill the directions that a small log has left empty


def update_recommender(update: GraphUpdate, old: Model) -> Change:
    threads, before = update.job.threads, old.filter.interactions.relation
    relation = Relation(update.graph, before.source_type, before.label, before.target_type)
    items = update.rows[before.targets.start : before.targets.stop] - relation.targets.start
    start = np.zeros((len(relation.targets), old.filter.basis.shape[1]), np.float32)
    start[items] = old.filter.basis
    empty = np.flatnonzero(~start.any(axis=1))
    noise = generator(update.config.seed, "svd").standard_normal((len(empty), start.shape[1]))
    start[empty] = _NEW_ROWS_SCALE * noise

    scaling, rank = old.filter.scaling, start.shape[1]
    fitted = Filter.fit(Interactions(relation), scaling, rank, start, threads, iterations=1)
    filter = replace(
        fitted, basis=_turned_onto(fitted.basis, start, threads), reach=old.filter.reach
    )
    model = Model(filter.with_trend(old.filter.trend_power), old.constants, old.vector_constants)
    model = model.with_new_items(threads)

    update.begin()
    nodes = update.graph.num_nodes
    pieces = map(model.vectors, runs_of_rows(range(nodes)))
    update.job.folder.write_embeddings((nodes, rank), pieces)
    update.finish(model.tensors(), {})
    return update.change(drift=None)


def _turned_onto(basis: np.ndarray, old: np.ndarray, threads: int) -> np.ndarray:
    """The basis of the same space that is nearest to the old one (orthogonal Procrustes).

    Singular vectors of nearly equal values turn freely, and item vectors would turn with them.
    """
    crossed = sum(map_blocks(lambda at: basis[at].T @ old[at], len(basis), threads))
    with serial_blas():
        left, _, right = np.linalg.svd(np.asarray(crossed, np.float64))
        turn = left @ right
    return transform(basis, turn, threads)
