"""One search for lists, from the user's options to the table of answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.ranking.approximate import ApproximateScorer
from pgl_dist.ranking.lists import Lists
from pgl_dist.ranking.scorers import DotScorer, Excluded, Scorer, ranked_blocks
from pgl_dist.runs.answers import Answers, list_pieces


@dataclass(frozen=True)
class Search:
    scorer: Scorer
    sources: np.ndarray
    targets: range
    excluded: Excluded
    top: int
    threads: int | None

    def answers(self, sources: NodeIds, targets: NodeIds, approximate: bool = False) -> Answers:
        """`sources` and `targets` give the id of each number on that side."""
        top, threads = at_least_one("top", self.top), thread_count(self.threads)
        if not len(self.sources):
            raise UserError("No nodes were given. Give at least one, or leave the list out.")
        search, recall = self, None
        if approximate:
            if not isinstance(self.scorer, DotScorer):
                raise UserError(
                    "The lists of the recipe `recommend` are not a product of vectors, so no index "
                    "can find them. Leave out --approximate, or put the run's vectors in an index."
                )
            index = ApproximateScorer(self.scorer, self.targets, threads)
            recall = index.calibrate(self.sources, self.targets, self.excluded, top, threads)
            search = replace(self, scorer=index)
        count = len(self.sources)
        return Answers(lambda: list_pieces(search.blocks(), count, sources, targets), recall)

    def blocks(self) -> Iterator[tuple[np.ndarray, Lists]]:
        top, threads = int(self.top), thread_count(self.threads)
        return ranked_blocks(self.scorer, self.sources, self.targets, self.excluded, top, threads)


def thread_count(threads: int | None) -> int:
    return default_threads() if threads is None else min(at_least_one("threads", threads), 4096)


def at_least_one(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise UserError(f"{name} is {value!r}. Give a whole number, at least 1.")
    return int(value)
