"""Approximate lists from an inverted-file index of faiss, for tables too large to scan."""

import logging
import math

import numpy as np
from threadpoolctl import threadpool_limits

from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.progress import phase
from pgl_dist.ranking.lists import Lists, RowSets
from pgl_dist.ranking.scorers import DotScorer, Excluded, ranked_blocks, runs_of_rows
from pgl_dist.sampling.keys import generator

log = logging.getLogger(__name__)

WANTED_RECALL = 0.95
_SAMPLE = 1000  # sources that choose how many cells are searched; as many others measure recall
_ROWS_A_CELL = 40  # that the cells are trained on
_MOST_SPARE = 200  # results beyond `top`, which make up for those that are excluded


class ApproximateScorer:
    """Searches only the cells of targets that lie nearest to a source. It holds all the targets."""

    def __init__(self, exact: DotScorer, targets: range, threads: int) -> None:
        try:
            import faiss
        except ModuleNotFoundError:
            raise UserError(
                "Approximate search needs faiss, which the `search` extra adds. "
                "Run: pip install faiss-cpu"
            ) from None
        self._exact, self.pairs = exact, exact.pairs
        count = len(targets)
        cells = max(1, min(round(2 * math.sqrt(count)), count // _ROWS_A_CELL))
        chosen = generator(0, "cells").choice(count, min(count, cells * _ROWS_A_CELL), False)
        with phase("Building the index", count) as building, _faiss_threads(threads):
            sample = self._target_vectors(np.sort(chosen) + targets.start)
            width = sample.shape[1]
            centres = faiss.IndexFlatIP(width)
            self._index = faiss.IndexIVFFlat(centres, width, cells, faiss.METRIC_INNER_PRODUCT)
            self._index.cp.min_points_per_centroid = 1  # or faiss prints a warning on small tables
            self._index.train(sample)
            for rows in runs_of_rows(targets):
                self._index.add_with_ids(self._target_vectors(rows), rows)
                building.advance(len(rows))

    def calibrate(
        self, sources: np.ndarray, targets: range, excluded: Excluded, top: int, threads: int
    ) -> float:
        """Searches more cells until recall is high enough. Returns the recall on other sources."""
        shuffled = generator(0, "recall").permutation(sources)[: 2 * _SAMPLE]
        halves = shuffled[::2], shuffled[1::2] if len(shuffled) > 1 else shuffled

        def exact_lists(sample: np.ndarray) -> list[tuple[np.ndarray, Lists]]:
            return list(ranked_blocks(self._exact, sample, targets, excluded, top, threads))

        def recall(blocks: list[tuple[np.ndarray, Lists]]) -> float:
            found = wanted = 0
            for rows, exact in blocks:
                own = self.best(rows, targets, excluded(rows), exact.targets.shape[1], threads)
                lines, places = np.nonzero(exact.targets >= 0)
                sets = RowSets.of_pairs(lines, exact.targets[lines, places], len(rows))
                found, wanted = found + sets.contains(own.targets).sum(), wanted + len(lines)
            return float(found / wanted) if wanted else 1.0

        index, choosing = self._index, exact_lists(halves[0])
        while index.nprobe < index.nlist and recall(choosing) < WANTED_RECALL:
            index.nprobe = min(index.nlist, math.ceil(index.nprobe * 1.5))
        measured = recall(exact_lists(halves[1]))
        log.info(
            "Approximate search in %d of %d cells: recall %.3f of the exact lists, on %d nodes.",
            index.nprobe,
            index.nlist,
            measured,
            len(halves[1]),
        )
        return measured

    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        vectors = np.column_stack([self._exact.read_sources(sources), np.ones(len(sources))])
        asked = top + min(int(excluded.sizes.max()), _MOST_SPARE)
        with _faiss_threads(threads):
            scores, rows = self._index.search(vectors.astype(np.float32), asked)
        rows[excluded.contains(rows)] = -1
        order = np.lexsort((rows, -scores, rows < 0))[:, :top]
        rows, scores = (np.take_along_axis(values, order, axis=1) for values in (rows, scores))
        short = np.flatnonzero(rows[:, -1] < 0)  # their cells held too few targets
        if len(short):
            rows[short], scores[short] = self._exact.best(
                sources[short], targets, excluded.take(short), top, threads
            )
        return Lists(rows.astype(np.int32), scores)

    def _target_vectors(self, rows: np.ndarray) -> np.ndarray:
        """The bias is one more column, against a 1 in each source."""
        columns = [self._exact.read_targets(rows), self._exact.bias_of(rows)]
        return np.column_stack(columns).astype(np.float32, copy=False)


def _faiss_threads(threads: int) -> threadpool_limits:
    """Some builds of OpenBLAS crash if they are given more threads than there are cores."""
    return threadpool_limits(min(threads, default_threads()))
