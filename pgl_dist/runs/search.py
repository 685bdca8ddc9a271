"""Searches for lists, of targets or of nearest neighbours, and makes the table of answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import from_numbers, to_numbers
from pgl_dist.graph.ids import NodeIds
from pgl_dist.progress import phase
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.scorers import DotScorer, Excluded, Ranker, cosine_scorer, ranked_blocks
from pgl_dist.runs.answers import Answers, Piece, id_column
from pgl_dist.runs.frame_ids import IdForm

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run


@dataclass(frozen=True)
class Search:
    scorer: Ranker
    sources: np.ndarray
    targets: range
    excluded: Excluded
    top: int
    threads: int | None
    largest_score: float = np.inf  # rounding can take a cosine just past 1

    def answers(
        self, sources: NodeIds, targets: NodeIds, form: IdForm, approximate: bool = False
    ) -> Answers:
        """The columns id, rank, target and score. The two `NodeIds` name each side's numbers."""
        top, threads = at_least_one("top", self.top), thread_count(self.threads)
        if not len(self.sources):
            raise UserError("No nodes were given. Give at least one, or leave the list out.")
        scorer, recall = self.scorer, None
        if approximate:
            from pgl_dist.ranking.approximate import ApproximateScorer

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

        return Answers(pieces, recall, form=form)


def thread_count(threads: int | None) -> int:
    return default_threads() if threads is None else min(at_least_one("threads", threads), 4096)


def at_least_one(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise UserError(f"{name} is {value!r}. Give a whole number, at least 1.")
    return int(value)


def nearest(
    run: "Run",
    sources: np.ndarray,
    top: int,
    node_type: str | None,
    *,
    approximate: bool = False,
    threads: int | None = None,
) -> Answers:
    """The nearest other nodes of each of `sources`, among all nodes or those of a type."""
    ids = run.ids
    candidates = np.arange(len(ids)) if node_type is None else _rows_of_type(ids, node_type)

    def itself(rows: np.ndarray) -> RowSets:
        """Excludes each source from its own list. Targets are indices into `candidates`."""
        places = np.searchsorted(candidates, rows)
        lines = np.flatnonzero(candidates.take(places, mode="clip") == rows)
        return RowSets.of_pairs(lines, places[lines], len(rows))

    unit = cosine_scorer(run.vector_file.read)
    scorer = replace(unit, read_targets=lambda places: unit.read_targets(candidates[places]))
    search = Search(scorer, sources, range(len(candidates)), itself, top, threads, largest_score=1)
    targets = ids if node_type is None else ids.take(candidates)
    return search.answers(ids, targets, run.id_form, approximate)


def _rows_of_type(ids: NodeIds, name: str) -> np.ndarray:
    import pyarrow.compute as pc

    text = ids.text()
    rows = np.flatnonzero(to_numbers(pc.starts_with(text, f"{name}:").cast(pa.int8())))
    if len(rows):
        return rows
    typed = text.filter(pc.match_substring(text, ":"))
    types = pc.unique(pc.list_element(pc.split_pattern(typed, ":"), 0))[:20].to_pylist()
    known = f"Its types are: {', '.join(types)}." if types else "Its nodes have no types."
    raise UserError(f"The run has no node of the type '{name}'.{suggestion(name, types)} {known}")
