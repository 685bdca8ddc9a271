"""One search for lists, from the user's options to the table of answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers
from pgl_dist.graph.ids import NodeIds
from pgl_dist.progress import phase
from pgl_dist.ranking.approximate import ApproximateScorer
from pgl_dist.ranking.scorers import DotScorer, Excluded, Scorer, ranked_blocks
from pgl_dist.runs.answers import Answers, Piece, id_column


@dataclass(frozen=True)
class Search:
    scorer: Scorer
    sources: np.ndarray
    targets: range
    excluded: Excluded
    top: int
    threads: int | None
    largest_score: float = np.inf  # rounding can take a cosine just past 1

    def answers(self, sources: NodeIds, targets: NodeIds, approximate: bool = False) -> Answers:
        """The columns id, rank, target and score. The two `NodeIds` name each side's numbers."""
        top, threads = _at_least_one("top", self.top), thread_count(self.threads)
        if not len(self.sources):
            raise UserError("No nodes were given. Give at least one, or leave the list out.")
        scorer, recall = self.scorer, None
        if approximate:
            if not isinstance(scorer, DotScorer):
                raise UserError(
                    "The lists of the recipe `recommend` are not a product of vectors, so no index "
                    "can find them. Leave out --approximate, or put the run's vectors in an index."
                )
            scorer = ApproximateScorer(scorer, self.targets, threads)
            recall = scorer.calibrate(self.sources, self.targets, self.excluded, top, threads)

        def pieces() -> Iterator[Piece]:
            blocks = ranked_blocks(scorer, self.sources, self.targets, self.excluded, top, threads)
            with phase("Ranking", len(self.sources)) as ranking:
                for rows, lists in blocks:
                    lines, places = np.nonzero(lists.targets >= 0)
                    scores = lists.scores[lines, places]
                    yield {
                        "id": id_column(sources, rows[lines]),
                        "rank": from_numbers(places.astype(np.int32) + 1),
                        "target": id_column(targets, lists.targets[lines, places]),
                        "score": from_numbers(scores.clip(-self.largest_score, self.largest_score)),
                    }
                    ranking.advance(len(rows))

        return Answers(pieces, recall)


def thread_count(threads: int | None) -> int:
    return default_threads() if threads is None else min(_at_least_one("threads", threads), 4096)


def _at_least_one(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise UserError(f"{name} is {value!r}. Give a whole number, at least 1.")
    return int(value)
