"""The recommender's update. It keeps the tuned constants, and fits the filter to all edges."""

from dataclasses import replace

import numpy as np

from pgl_dist.models.recommend.filter import Filter
from pgl_dist.models.recommend.histories import Interactions
from pgl_dist.models.recommend.model import Model
from pgl_dist.ranking.relation import Relation
from pgl_dist.runs.graph_update import GraphUpdate
from pgl_dist.runs.update_job import Change
from pgl_dist.sampling.keys import generator
from pgl_dist.spectral.dense import map_blocks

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
    filter = replace(fitted, reach=old.filter.reach).with_trend(old.filter.trend_power)
    crossed = map_blocks(lambda at: filter.basis[at].T @ start[at], len(start), threads)
    model = Model(filter, old.constants, old.vector_constants)
    model = model.turned_onto(old, np.asarray(sum(crossed))).with_new_items(threads)

    update.begin()
    nodes = update.graph.num_nodes
    pieces = map_blocks(lambda at: model.vectors(np.arange(at.start, at.stop)), nodes, threads)
    update.job.folder.write_embeddings((nodes, rank), pieces)
    update.finish(model.tensors(), {})
    return update.change(drift=None)
