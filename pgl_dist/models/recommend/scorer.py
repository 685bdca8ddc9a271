"""Ranks and scores by a filter, in rows of the graph."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.models.recommend.filter import Constants, Filter
from pgl_dist.models.recommend.histories import Histories
from pgl_dist.ranking.lists import Lists, RowSets


@dataclass(frozen=True)
class FilterScorer:
    """Its targets are always the relation's own."""

    filter: Filter
    constants: Constants
    histories: Histories
    first_source: int  # the row that the first of `histories` stands for

    @classmethod
    def of(cls, filter: Filter, constants: Constants) -> "FilterScorer":
        """For the users of the graph."""
        interactions = filter.interactions
        return cls(filter, constants, interactions.histories, interactions.relation.sources.start)

    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        def lists_of(run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            lists = excluded.take(run).empty_lists(top)
            lists.offer_scores(self._scores(sources[run]), targets.start)
            return lists.best()

        parts = self.filter.in_blocks(lists_of, len(sources), threads)
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))

    def pairs(self, sources: np.ndarray, targets: np.ndarray, threads: int) -> np.ndarray:
        distinct, owners = np.unique(sources, return_inverse=True)
        by_source = RowSets.of_pairs(owners, np.arange(len(sources)), len(distinct))
        items = targets - self.filter.interactions.relation.targets.start
        scores = np.empty(len(sources), np.float32)

        def fill(run: np.ndarray) -> None:
            pairs = by_source.take(run)
            scores[pairs.rows] = self._scores(distinct[run])[items[pairs.rows], pairs.owners]

        list(self.filter.in_blocks(fill, len(distinct), threads))
        return scores

    def _scores(self, sources: np.ndarray) -> np.ndarray:
        return self.filter.scores(self.histories.take(sources - self.first_source), self.constants)
