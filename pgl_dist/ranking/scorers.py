"""Ways to score a source against a target. Both are rows of the graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pgl_dist._native.ranking import Panels
from pgl_dist.devices.host import simd_path
from pgl_dist.ranking.lists import Lists, RowSets

Reader = Callable[[np.ndarray], np.ndarray]  # from rows to their vectors
Excluded = Callable[[np.ndarray], RowSets]  # from sources to the targets that they may not get

_ROWS_A_READ = 1 << 13
_FLOATS_A_PIECE = 1 << 18  # of the targets that are multiplied at once
_ENTRIES_A_BLOCK = 1 << 20  # of all the lists that are made at once


class Ranker(Protocol):
    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        """For each source, the `top` of all `targets` that are not in its set of `excluded`."""


class Scorer(Ranker, Protocol):
    def pairs(self, sources: np.ndarray, targets: np.ndarray, threads: int) -> np.ndarray:
        """float32: the score of each source with the target beside it."""

    def among(self, rows: np.ndarray) -> "Scorer":
        """The same scores, with lists that hold no other targets than these, which ascend."""


@dataclass(frozen=True)
class DotScorer:
    """source vector . target vector + bias[target].

    The readers are called from one thread and in a fixed order, so they may be collectives.
    """

    read_sources: Reader
    read_targets: Reader
    bias: np.ndarray | None = None  # float32 by row

    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        lists, vectors = excluded.empty_lists(top), _floats(self.read_sources(sources))
        for rows in runs_of_rows(targets, _FLOATS_A_PIECE // max(vectors.shape[1], 8)):
            lists.offer_products(vectors, self.panels(rows, threads), rows[0], None, threads)
        return Lists(*lists.best())

    def panels(self, targets: np.ndarray, threads: int) -> Panels:
        """The targets' vectors and biases, as the kernel reads them."""
        vectors = _floats(self.read_targets(targets))
        return Panels(vectors, self.bias_of(targets), simd_path(), threads)

    def pairs(self, sources: np.ndarray, targets: np.ndarray, threads: int = 1) -> np.ndarray:
        scores = self.bias_of(targets)
        for at in runs_of_rows(range(len(sources))):
            left = _read_once(self.read_sources, sources[at])
            scores[at] += np.einsum("ij,ij->i", left, _read_once(self.read_targets, targets[at]))
        return scores

    def among(self, rows: np.ndarray) -> "Among":
        return Among(self, rows)

    def bias_of(self, targets: np.ndarray) -> np.ndarray:
        return _floats(np.zeros(len(targets)) if self.bias is None else self.bias[targets])


@dataclass(frozen=True)
class Among:
    """Lists only some `rows`, which ascend and are all targets, and reads no others."""

    scorer: DotScorer
    rows: np.ndarray

    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        scorer, rows = self.scorer, self.rows
        is_listed = np.isin(excluded.rows, rows)
        places = np.searchsorted(rows, excluded.rows[is_listed])
        excluded = RowSets.of_pairs(excluded.owners[is_listed], places, len(excluded))
        by_place = DotScorer(
            scorer.read_sources, lambda at: scorer.read_targets(rows[at]), scorer.bias_of(rows)
        )
        places, scores = by_place.best(sources, range(len(rows)), excluded, top, threads)
        return Lists(np.append(rows, -1).astype(np.int32)[places], scores)

    def pairs(self, sources: np.ndarray, targets: np.ndarray, threads: int) -> np.ndarray:
        return self.scorer.pairs(sources, targets, threads)

    def among(self, rows: np.ndarray) -> "Among":
        return Among(self.scorer, np.intersect1d(self.rows, rows))


def cosine_scorer(read: Reader) -> DotScorer:
    """A vector of zeros has the cosine 0 with every other."""

    def read_unit(rows: np.ndarray) -> np.ndarray:
        vectors = _floats(read(rows))
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        return vectors / np.where(lengths > 0, lengths, 1).astype(np.float32)[:, None]

    return DotScorer(read_unit, read_unit)


def fixed_scorer(scores: np.ndarray) -> DotScorer:
    """Gives every source the same `scores`, by row."""

    def no_columns(rows: np.ndarray) -> np.ndarray:
        return np.empty((len(rows), 0), np.float32)

    return DotScorer(no_columns, no_columns, scores)


def ranked_blocks(
    scorer: Ranker,
    sources: np.ndarray,
    targets: range,
    excluded: Excluded,
    top: int,
    threads: int,
) -> Iterator[tuple[np.ndarray, Lists]]:
    """Runs of `sources` with their lists. Memory does not grow with the number of either side."""
    top = max(1, min(top, len(targets)))
    step = max(1, min(_ROWS_A_READ, _ENTRIES_A_BLOCK // top))
    for start in range(0, len(sources), step):
        block = sources[start : start + step]
        yield block, scorer.best(block, targets, excluded(block), top, threads)


def runs_of_rows(rows: range, step: int = _ROWS_A_READ) -> Iterator[np.ndarray]:
    for start in range(rows.start, rows.stop, step):
        yield np.arange(start, min(start + step, rows.stop))


def _read_once(read: Reader, rows: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(rows, return_inverse=True)
    return _floats(read(distinct))[places]


def _floats(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)
