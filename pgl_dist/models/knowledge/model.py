"""A model as it answers: the ranks of held-out triples, the best answers, and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pgl_dist._native.knowledge import Facts, Ranking
from pgl_dist.devices.host import simd_path
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.rules import Bonuses, Rules
from pgl_dist.models.knowledge.scoring import Scoring
from pgl_dist.models.knowledge.triples import Triples
from pgl_dist.progress import phase
from pgl_dist.ranking.lists import Lists, RowSets
from pgl_dist.ranking.scorers import DotScorer
from pgl_dist.sampling.blocks import arcs_into
from pgl_dist.storage.chunks import Rows, as_run, row_runs

WITH_RULES, WITHOUT_RULES = (1.0, 1.0), (0.0, 0.0)
_RELATIONS_AT_ONCE = 128
_MOST_QUERIES = 4096  # at once, which bounds the memory of their rules' proposals


@dataclass(frozen=True)
class Model:
    """Queries number their relations with the inverses, as `Triples.arcs` does.

    Memory does not grow with the entities or with the queries: both are taken in blocks.
    """

    scoring: Scoring
    entities: Rows  # whose reads may be collectives
    relations: np.ndarray
    facts: Facts  # the training triples
    rules: Rules
    threads: int

    def ranks(
        self,
        arcs: Triples,
        known: Facts,
        group: Group,
        weighings: Sequence[tuple[float, float]] = (WITH_RULES,),
        candidates: np.ndarray | None = None,
    ) -> np.ndarray:
        """float64 [arcs, weighings]: each answer's rank, from 1. Call it on every rank.

        A weighing multiplies the rules' shifts and their bonuses. `known` has the arcs themselves,
        and its other answers are left out. Entities with equal scores share their mean rank.
        `candidates` ascend, and default to all entities.
        """
        if candidates is None:
            candidates = np.arange(self.entities.shape[0], dtype=np.int32)
        ranks, taken = np.zeros((len(arcs), len(weighings))), self.rules.taken(self.facts)
        with phase("Ranking triples", len(arcs)) as progress:
            for block in self.blocks(len(arcs)):
                some = arcs.take(block)
                own = even_slice(len(some), group.rank, group.size)
                queries = self._queries(some.heads, some.relations)[own]
                answers = self._candidates(some.tails)[own]
                some = some.take(own)
                proposed, bonuses = self._bonuses(some.heads, some.relations)
                ranking = Ranking(
                    known,
                    some.heads,
                    some.relations,
                    some.tails,
                    queries,
                    answers,
                    (taken.offsets, taken.rows),
                    self.rules.shifts,
                    (proposed.offsets, proposed.rows),
                    bonuses,
                    list(weighings),
                )
                for run in row_runs(len(candidates), 4 * self.entities.shape[1], 1 / 2):
                    rivals = candidates[run]
                    ranking.add(rivals, self._candidates(rivals), simd_path(), self.threads)
                ranks[block][own] = ranking.passed().reshape(-1, len(weighings))
                progress.advance(block.stop - block.start)
        if ranks.size:
            group.wait()
            group.all_reduce(ranks)
        return ranks + 1

    def best(self, heads: np.ndarray, relations: np.ndarray, top: int) -> Lists:
        """For one block of queries, the best answers that are no training triples."""
        lists = Lists(np.empty((len(heads), top), np.int32), np.empty((len(heads), top), "f4"))
        groups = np.unique(relations, return_inverse=True)[1] // _RELATIONS_AT_ONCE
        for number in range(groups.max() + 1):
            own = groups == number
            lists.targets[own], lists.scores[own] = self._best(heads[own], relations[own], top)
        return lists

    def _best(self, heads: np.ndarray, relations: np.ndarray, top: int) -> Lists:
        scorer, numbers = self._shifting_scorer(heads, relations), np.arange(len(heads))
        proposed, bonuses = self._bonuses(heads, relations)
        known = RowSets(*self.facts.answers(heads, relations))
        others = known.with_more(proposed.owners, proposed.rows)
        lists = scorer.best(numbers, range(self.entities.shape[0]), others, top, self.threads)

        # The proposed entities join the best of the others.
        lines, places = np.nonzero(lists.targets >= 0)
        owners = np.concatenate([lines, proposed.owners])
        targets = np.concatenate([lists.targets[lines, places], proposed.rows])
        boosted = scorer.pairs(proposed.owners, proposed.rows) + bonuses
        scores = np.concatenate([lists.scores[lines, places], boosted])
        order = np.lexsort((targets, -scores, owners))
        owners, targets, scores = owners[order], targets[order], scores[order]
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        kept = places < top
        lists.targets[owners[kept], places[kept]] = targets[kept]
        lists.scores[owners[kept], places[kept]] = scores[kept]
        return lists

    def _shifting_scorer(self, heads: np.ndarray, relations: np.ndarray) -> DotScorer:
        """Each relation adds a column, which is its shift in its queries and 1 in its taken."""
        distinct = np.unique(relations)
        shifts = (relations[:, None] == distinct) * self.rules.shifts[distinct]
        queries = np.hstack([self._queries(heads, relations), shifts])
        columns = np.full(self.facts.num_relations, len(distinct))  # that of all other relations
        columns[distinct ^ 1] = np.arange(len(distinct))

        def read_candidates(rows: np.ndarray) -> np.ndarray:
            offsets, arcs = arcs_into(self.facts.offsets, rows)
            is_taken = np.zeros((len(rows), len(distinct) + 1), np.float32)
            lines = np.repeat(np.arange(len(rows)), np.diff(offsets))
            is_taken[lines, columns[self.facts.relations[arcs]]] = 1
            return np.hstack([self._candidates(rows), is_taken[:, :-1]])

        return DotScorer(queries.__getitem__, read_candidates)

    def scores(self, arcs: Triples) -> np.ndarray:
        """float32, for one block of arcs. A training triple does not make its own answer taken."""
        queries = self._queries(arcs.heads, arcs.relations)
        scores = np.einsum("ij,ij->i", queries, self._candidates(arcs.tails))
        answered = self.facts.count(arcs.tails, arcs.relations ^ 1)
        is_taken = answered > self.facts.has(arcs.heads, arcs.relations, arcs.tails)
        scores += is_taken * self.rules.shifts[arcs.relations]
        proposed, bonuses = self._bonuses(arcs.heads, arcs.relations, for_known=True)
        owners = proposed.owners
        is_answer = proposed.rows == arcs.tails[owners]
        scores[owners[is_answer]] += bonuses[is_answer]
        return np.asarray(scores)

    def blocks(self, count: int, top: int = 1) -> Iterator[slice]:
        """Of `count` queries, each with a list of `top` answers."""
        query_bytes = max(4 * self.entities.shape[1], 64 * top, (1 << 23) // _MOST_QUERIES)
        return row_runs(count, query_bytes, 1 / 2)

    def _bonuses(
        self, heads: np.ndarray, relations: np.ndarray, for_known: bool = False
    ) -> Bonuses:
        return self.rules.bonuses(self.facts, heads, relations, self.threads, for_known=for_known)

    def _queries(self, heads: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return self.scoring.queries(self._read(heads), self.relations[relations])

    def _candidates(self, rows: np.ndarray) -> np.ndarray:
        return self.scoring.candidates(self._read(rows))

    def _read(self, rows: np.ndarray) -> np.ndarray:
        return self.entities.read(as_run(rows))
