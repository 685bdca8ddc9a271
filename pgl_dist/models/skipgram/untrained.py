"""Finds the nodes that training has not reached. Their vectors are zeros, and not noise."""

from collections.abc import Sequence

import numpy as np

from pgl_dist._native.embedding import fill_uniform
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.tables import NODE_TABLE, initial_key
from pgl_dist.sampling.steps import epoch_order
from pgl_dist.sampling.tiles import TileSampler
from pgl_dist.storage.chunks import row_runs, runs_of
from pgl_dist.tables.dealt import DealtTables
from pgl_dist.tables.store import Tables


def lone_nodes(graph: Graph) -> np.ndarray:
    """bool by row: whether it has no edge of a weight above 0, in or out."""
    lone = out_weight(graph) == 0 if graph.weighted else graph.offsets[1:] == graph.offsets[:-1]
    if graph.directed and lone.any():
        for run in runs_of(graph.neighbors):
            targets = graph.neighbors[run]
            lone[targets if graph.weights is None else targets[graph.weights[run] > 0]] = False
    return np.asarray(lone)


def untrained_rows(
    stores: Sequence[Tables],
    graph: Graph,
    sampler: TileSampler,
    lone: np.ndarray,
    config: ResolvedSkipGram,
    group: Group,
) -> np.ndarray:
    """bool [nodes, stores], alike on all ranks. A row from `init_from` counts as trained.

    Whether a walk reached a node is read from the tables, since a checkpoint has nothing else.
    """
    untrained = np.column_stack([lone] * len(stores))
    # Smoothing gives any linked node a vector, and epoch=0 by itself asks for the starting values.
    if not config.smooths and (config.epoch or config.init_from):
        unsure = ~lone
        if isinstance(stores[0], DealtTables) and not config.shared_embedding:
            # A walk in a hand may lead nowhere. One column settles nearly all rows.
            unsure &= stores[0].first_column(NODE_TABLE) == _first_starting_column(graph, config)
        elif config.model in ("deepwalk", "node2vec"):  # they walk from each node with a way out
            unsure &= out_weight(graph) == 0
        if config.shared_embedding:  # a row also moves when its node is drawn as a negative
            untrained[_never_walked(unsure, sampler, config)] = True
        elif unsure.any():
            moved = np.column_stack([_has_moved(store, config) for store in stores])
            group.wait()
            group.all_reduce(moved)
            untrained |= unsure[:, None] & (moved == 0)
    if NODE_TABLE in stores[0].rate_scales:
        untrained[stores[0].rate_scales[NODE_TABLE] < 1] = False
    return untrained


def _never_walked(unsure: np.ndarray, sampler: TileSampler, config: ResolvedSkipGram) -> np.ndarray:
    """Takes the run's walks again, until they have met each of the `unsure` rows."""
    unmet = unsure.copy()
    for epoch in range(config.epoch):
        if not unmet.any():
            break
        order = epoch_order(sampler.starts, config.seed, epoch)
        for run in row_runs(len(order), 4 * config.walk_len):
            walks = sampler.walk(order[run], np.arange(run.start, run.stop), epoch)
            walks = walks[walks[:, 1] >= 0, : config.walk_len]
            unmet[walks[walks >= 0]] = False
    return unmet


def _first_starting_column(graph: Graph, config: ResolvedSkipGram) -> np.ndarray:
    column = np.empty((graph.num_nodes, 1), np.float32)
    fill_uniform(column, 0, 0, config.init_range, initial_key(config), config.threads)
    return column[:, 0].astype(config.table_dtype)


def _has_moved(store: Tables, config: ResolvedSkipGram) -> np.ndarray:
    """float32 by row: 1 where this rank's columns differ from their starting values."""
    moved = np.empty(store.num_rows, np.float32)
    for run in store.runs():
        start = store.uniform_rows(run, config.init_range, initial_key(config))
        moved[run] = (store.read_rows(NODE_TABLE, run) != start.astype(store.dtype)).any(axis=1)
    return moved
