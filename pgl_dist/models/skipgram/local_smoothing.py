"""The update of a smoothed run: new vectors for the nodes around the new edges, and no others.

Smoothing ends near a fixed point, at which a vector is an affine map of its neighbours' mean. That
map is fitted to the old run. A new node gets its neighbours' mean through it. An old node moves
towards its new neighbours, and passes that move on. Old nodes are never averaged anew: without
whitening all rows, a dense graph would fall onto one direction within days.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pgl_dist._native.spectral import in_tiny_components
from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.graph.id_hashes import draws, id_hashes
from pgl_dist.models.skipgram.smoothing import NARROWEST_WITH_POPULARITY, TINY_NODES
from pgl_dist.runs.graph_update import GraphUpdate
from pgl_dist.runs.update_job import drift_of
from pgl_dist.sampling.blocks import arcs_into, offsets_of
from pgl_dist.spectral.dense import scale_to_unit, serial_blas, transform
from pgl_dist.spectral.means import both_ways
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.chunks import row_runs

_FITTED_ROWS_A_COLUMN = 32
_RIDGE = 0.5  # draws the map towards the identity, which a small graph has too few rows to improve
_SWEEPS = 2  # over the placed nodes, once each has a vector
_DETACHED_SWEEPS = 8  # that turn random vectors into those of a detached component
_MOST_HOPS = 64  # from a settled node. A new one that is farther counts as detached.
# In a full run a move comes back through a node's neighbours and grows. These two stand for that.
_NEW_EDGE_FACTOR, _PASSED_FACTOR = 2.0, 1.25
_PASSING_HOPS, _LEAST_MOVE = 3, 0.02  # a smaller move of a vector of length 1 is not passed on
_FEW_MOVES = 32  # their mean is mostly their own, and no shift that all share
_PASSING_ARCS = 3  # in a hop, for each new arc, so that the cost follows the change
_SENDERS_AT_ONCE = 1 << 13


Rows = tuple[np.ndarray, np.ndarray]  # rows of the grown graph, ascending, and a vector for each


class _Map:
    """From a node's mean to its vector, both without the column of popularity."""

    def __init__(self, graph: Graph, vectors: np.ndarray, threads: int) -> None:
        self.width = width = vectors.shape[1] - (vectors.shape[1] >= NARROWEST_WITH_POPULARITY)
        self._threads = threads
        linked = np.flatnonzero(graph.outdegree())
        count = min(len(linked), _FITTED_ROWS_A_COLUMN * width)
        rows = np.sort(np.random.default_rng(0).choice(linked, count, replace=False))
        whole = SparseMatrix(graph.offsets, graph.neighbors, graph.weights, graph.num_nodes)
        means = _rows_of(whole, rows).row_means().multiply(vectors, threads)[:, :width]
        scale_to_unit(means)
        own = np.array(vectors[rows])
        lengths = scale_to_unit(own[:, :width])
        logs = np.log1p(graph.offsets[rows + 1] - graph.offsets[rows])
        # The last column is this times the log of the degree, beside a length of 1.
        self.popularity = float(own[:, -1].sum() / (lengths @ logs or 1))
        own, centre, ridge = own[:, :width], means.mean(axis=0), _RIDGE * np.eye(width)
        means -= centre
        with serial_blas():
            self._matrix = np.linalg.solve(means.T @ means + ridge, means.T @ own + ridge)
            self._shift = (own.mean(axis=0) - centre @ self._matrix).astype(np.float32)

    def of_means(self, links: SparseMatrix, vectors: np.ndarray) -> np.ndarray:
        """For each row of `links`, by the `vectors` of its columns."""
        means = links.multiply(vectors, self._threads)
        scale_to_unit(means)
        mapped = transform(means, self._matrix, self._threads) + self._shift
        scale_to_unit(mapped)
        return np.asarray(mapped)


class LocalSmoothing:
    """It holds only what changes. Whole vectors are made a few at a time, as they are written."""

    def __init__(self, update: GraphUpdate) -> None:
        self._update, threads = update, update.job.threads
        old, graph, added = map(both_ways, (update.old, update.graph, update.added))
        self._map = mapping = _Map(old, update.run.embeddings, threads)
        self._degrees, gained, weights = graph.outdegree(), out_weight(added), out_weight(graph)
        self.drift = 0.0  # it is known once `vectors` has been read

        # The vectors of a tiny component are arbitrary, so they give way if it joins a larger one.
        is_tiny = np.zeros(graph.num_nodes, bool)
        is_tiny[update.rows[_tiny_components(old, update.old_rows[gained > 0])]] = True
        rows = np.flatnonzero((gained > 0) | is_tiny)
        vectors, is_kept = (
            np.empty((len(rows), mapping.width), np.float32),
            np.empty(len(rows), bool),
        )
        for run in self._runs(len(rows)):
            vectors[run] = _old_vectors(update, rows[run])[:, : mapping.width]
            is_kept[run] = scale_to_unit(vectors[run]) > 0
        is_settled = is_kept & ~is_tiny[rows]
        # Every neighbour of an unsettled node is among `rows`, so its mean needs no other vector.
        links = _among(graph, rows, ~is_settled)
        is_kept[np.concatenate(_waves(links, is_settled))] = False
        detached = _place(vectors, is_kept, links, mapping)
        if len(detached):
            hashes = id_hashes(graph.ids.take(rows[detached]))
            _start_detached(vectors, detached, _rows_of(links, detached), hashes)
        self.detached_nodes = len(detached)
        self._placed: Rows = rows[~is_kept], vectors[~is_kept]

        to_new = _among(added, rows, is_kept)
        pulled = np.flatnonzero(np.diff(to_new.offsets))
        new_weights = gained[rows[pulled]]
        shares = _NEW_EDGE_FACTOR * new_weights
        shares /= shares + (weights[rows[pulled]] - new_weights).clip(min=0)
        pullers, places = np.unique(to_new.indices, return_inverse=True)
        to_new = replace(to_new, indices=places.astype(np.int32), columns=len(pullers))
        # The moves take the place of the vectors, each of which has been read by then.
        theirs, moves = vectors[pullers], vectors[: len(pulled)]
        for run in self._runs(len(pulled)):
            pulls = mapping.of_means(_rows_of(to_new, pulled[run]), theirs) - vectors[pulled[run]]
            moves[run] = shares[run, None].astype(np.float32) * pulls
        most_arcs = max(_PASSING_ARCS * len(added.neighbors), _SENDERS_AT_ONCE)
        self._moves = _passed_on(graph, weights, (rows[pulled], moves), most_arcs, threads)

    def vectors(self) -> Iterator[np.ndarray]:
        """All the new run's, in runs of rows."""
        is_changed = np.zeros(len(self._degrees), bool)
        for rows, _ in (self._placed, *self._moves):
            is_changed[rows] = True
        for run in self._runs(len(is_changed)):
            piece, changed = _old_vectors(self._update, run), np.flatnonzero(is_changed[run])
            if len(changed):
                before = piece[changed]
                piece[changed] = after = self._changed(changed + run.start, before)
                self.drift += drift_of(before, after).sum() / len(self._update.rows)
            yield piece

    def _changed(self, rows: np.ndarray, before: np.ndarray) -> np.ndarray:
        """`rows` are all the changed ones from the first of them to the last."""

        def own(part: Rows) -> Rows:
            span = slice(*np.searchsorted(part[0], [rows[0], rows[-1] + 1]))
            return np.searchsorted(rows, part[0][span]), part[1][span]

        after = before.copy()
        directions = after[:, : self._map.width]
        scale_to_unit(directions)
        places, placed = own(self._placed)
        directions[places] = placed
        for places, moves in map(own, self._moves):
            directions[places] += moves
        scale_to_unit(directions)
        if self._map.width < after.shape[1]:
            after[:, -1] = self._map.popularity * np.log1p(self._degrees[rows])
            scale_to_unit(after)
        return after

    def _runs(self, rows: int) -> Iterator[slice]:
        return row_runs(rows, 4 * self._map.width, 1 / 4)


def _old_vectors(update: GraphUpdate, rows: slice | np.ndarray) -> np.ndarray:
    """By rows of the grown graph. A new node has zeros."""
    sources = update.old_rows[rows]
    vectors = update.run.embeddings.take(sources, axis=0, mode="clip")
    vectors[sources < 0] = 0
    return np.asarray(vectors)


def _place(
    vectors: np.ndarray, is_kept: np.ndarray, links: SparseMatrix, mapping: _Map
) -> np.ndarray:
    """Gives a vector to each node that a kept one leads to, and returns those that are left."""
    vectors[~is_kept] = 0
    waves = _waves(links, is_kept)
    for wave in waves[:-1]:
        vectors[wave] = mapping.of_means(_rows_of(links, wave), vectors)
    placed = np.concatenate(waves)
    around = _rows_of(links, placed)
    for _ in range(_SWEEPS if len(placed) else 0):
        vectors[placed] = mapping.of_means(around, vectors)
    return np.setdiff1d(np.flatnonzero(~is_kept), placed)


def _passed_on(
    graph: Graph, weights: np.ndarray, first: Rows, most_arcs: int, threads: int
) -> list[Rows]:
    """The first moves, then those of each hop, in which a node takes its neighbours' mean move.

    `weights` are the nodes' summed ones. A hop passes the largest moves along `most_arcs` arcs.
    """
    moved = [first]
    for hop in range(_PASSING_HOPS + 1):
        rows, moves = moved[-1]
        # As whitening centres the rows, so that they do not all creep one way.
        moves -= moves.sum(axis=0) / np.float32(len(moves) + _FEW_MOVES)
        lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves))
        movers = np.flatnonzero(lengths > _LEAST_MOVE).astype(np.int32)
        movers = movers[np.argsort(-lengths[movers], kind="stable")]
        degrees = graph.offsets[rows[movers] + 1] - graph.offsets[rows[movers]]
        movers = np.sort(movers[degrees.cumsum() <= most_arcs])
        if hop == _PASSING_HOPS or not len(movers):
            break
        parts = []
        for start in range(0, len(movers), _SENDERS_AT_ONCE):
            some = movers[start : start + _SENDERS_AT_ONCE]
            offsets, arcs = arcs_into(graph.offsets, rows[some])
            senders, receivers = np.repeat(some, np.diff(offsets)), graph.neighbors[arcs]
            shares = 1.0 if graph.weights is None else graph.weights[arcs]
            shares = (
                _PASSED_FACTOR * shares / weights[receivers].clip(min=np.finfo(np.float32).tiny)
            )
            is_felt = shares * lengths[senders] > _LEAST_MOVE / 4
            parts.append((senders[is_felt], receivers[is_felt], shares[is_felt].astype(np.float32)))
        senders, receivers, shares = map(np.concatenate, zip(*parts, strict=True))
        is_reached = np.bincount(receivers, shares * lengths[senders]) > _LEAST_MOVE
        order = np.flatnonzero(is_reached[receivers])
        order = order[np.argsort(receivers[order], kind="stable")]
        rows, counts = np.unique(receivers[order], return_counts=True)
        passing = SparseMatrix(offsets_of(counts), senders[order], shares[order], len(moves))
        moved.append((rows.astype(np.int64), passing.multiply(moves, threads)))
    return moved


def _tiny_components(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """All nodes of the tiny components that have one of `rows`, in which -1 is no node."""
    rows = rows[rows >= 0]
    found = last = rows[in_tiny_components(graph.offsets, graph.neighbors, rows, TINY_NODES)]
    while len(last):
        last = np.setdiff1d(graph.neighbors[arcs_into(graph.offsets, last)[1]], found)
        found = np.concatenate([found, last])
    return found


def _among(graph: Graph, rows: np.ndarray, wanted: np.ndarray) -> SparseMatrix:
    """Means over the other `rows`, numbered by their places, for those that `wanted` marks."""
    offsets, arcs = arcs_into(graph.offsets, rows[wanted])
    owners = np.repeat(np.flatnonzero(wanted), np.diff(offsets))
    places = np.full(graph.num_nodes, -1, np.int32)
    places[rows] = np.arange(len(rows))
    columns = places[graph.neighbors[arcs]]
    weights = np.ones(len(arcs)) if graph.weights is None else graph.weights[arcs]
    kept = (columns >= 0) & (columns != owners) & (weights > 0)
    owners, weights = owners[kept], weights[kept]
    shares = (weights / np.bincount(owners, weights)[owners]).astype(np.float32)
    offsets = offsets_of(np.bincount(owners, minlength=len(rows)))
    return SparseMatrix(offsets, columns[kept], shares, len(rows))


def _rows_of(matrix: SparseMatrix, rows: np.ndarray) -> SparseMatrix:
    offsets, entries = arcs_into(matrix.offsets, rows)
    values = None if matrix.values is None else matrix.values[entries]
    return replace(matrix, offsets=offsets, indices=matrix.indices[entries], values=values)


def _waves(links: SparseMatrix, is_start: np.ndarray) -> list[np.ndarray]:
    """The nodes that are one hop from a start, then two, and so on. The last wave is empty."""
    owners = np.repeat(np.arange(links.shape[0]), np.diff(links.offsets))
    is_reached, waves = is_start.copy(), []
    for _ in range(_MOST_HOPS):
        wave = np.unique(owners[is_reached[links.indices] & ~is_reached[owners]])
        if not len(wave):
            break
        is_reached[wave] = True
        waves.append(wave)
    return [*waves, owners[:0]]


def _start_detached(
    vectors: np.ndarray, rows: np.ndarray, links: SparseMatrix, hashes: np.ndarray
) -> None:
    """Random vectors, averaged over neighbours. `hashes` are those of the rows' ids."""
    keys = map(int, np.random.default_rng(0).integers(2**63, size=(vectors.shape[1],)))
    own = np.column_stack([(draws(hashes, key) - 0.5).astype(np.float32) for key in keys])
    for _ in range(_DETACHED_SWEEPS):
        vectors[rows] = own
        own += links.multiply(vectors)
        scale_to_unit(own)
    vectors[rows] = own
