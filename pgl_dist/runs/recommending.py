"""Recommends and scores with a stored run, in the user's ids.

The readers of files are imported where they are used, since they take longer than a list does.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pgl_dist.data.tabular.frames import is_frame
from pgl_dist.errors import UserError
from pgl_dist.evaluation.links import warn_if_below_popularity
from pgl_dist.graph.arrow import decoded, from_numbers, from_texts
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.progress import phase
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.popularity import recent_popularity
from pgl_dist.ranking.relation import choose_relation, within
from pgl_dist.ranking.scorers import DotScorer, fixed_scorer
from pgl_dist.runs.answers import Answers, Piece, id_column, with_popular_lists
from pgl_dist.runs.contents import CONFIG
from pgl_dist.runs.search import Search, thread_count

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

log = logging.getLogger(__name__)

_PAIRS_A_PIECE = 1 << 20
_GIVE_THE_GRAPH = "Give the graph that it was trained on: --dataset PATH, or graph= in Python."


class Recommending:
    """A run's graph and model, held open so that further questions are quick."""

    def __init__(self, run: "Run", relation: str | None, graph: Graph | None) -> None:
        self._run = run
        self._fitted = run.fitted
        self._cores = thread_count(None)  # counted once, since that takes a fifth of a list's time
        ranked_in = graph or run.training_graph
        if ranked_in is None:
            raise UserError(
                f"The run {run.path} holds no graph, and its dataset has changed or is gone. "
                + _GIVE_THE_GRAPH
            )
        own = run.fitted.own_relation
        self.relation = choose_relation(ranked_in, {}, relation) if relation else own(ranked_in)
        self._types = self.relation.source_type, self.relation.target_type
        if not self._fitted.ranks_any_relation:
            name = own(ranked_in).name if relation else self.relation.name
            if graph is not None or self.relation.name != name:
                raise UserError(
                    f"The run {run.path} was fitted to its own copy of the graph, and to "
                    f"{name or 'all of its edges'}. For other edges, train it again with another "
                    "dataset= or target_relation=. For new users, give --history."
                )
        self._scorer = self._fitted.scorer(self.relation)

    def lists(
        self, nodes: Any, top: int, candidates: Any, approximate: bool, threads: int | None
    ) -> Answers:
        relation, ids, form = self.relation, self._run.ids, self._run.id_form
        warn_if_below_popularity(self._run.metrics, self._run.config.trainer)
        if relation.name:
            log.info("Recommending along %s.", relation.name)
        if approximate and candidates is not None:
            raise UserError("An index holds all targets. Leave out --approximate or --candidates.")
        sources, unknown = np.arange(relation.sources.start, relation.sources.stop), None
        if nodes is not None:
            sources, unknown = self._sources(nodes)
        threads = self._cores if threads is None else threads
        listed = self._candidates(candidates)
        scorer = self._scorer if listed is None else self._scorer.among(listed)
        search = Search(scorer, sources, relation.targets, relation.seen, top, threads)
        if unknown is None:
            return search.answers(ids, ids, form, approximate)
        popular = self._popular if listed is None else self._popular.among(listed)
        others = replace(search, scorer=popular, sources=np.arange(len(unknown)), excluded=_nothing)
        known = search.answers(ids, ids, form, approximate) if len(sources) else None
        return with_popular_lists(known, others.answers(unknown, ids, form), list(unknown))

    def scores(self, pairs: Any, keys: Mapping[str, Any], threads: int | None) -> Answers:
        from pgl_dist.data.pairs import read_rows

        where = os.fspath(pairs) if isinstance(pairs, str | os.PathLike) else "pairs"
        count = thread_count(threads)
        rows = read_rows(pairs, self.relation.graph.spec, keys, self._types)
        sources, targets = self._rows(rows.sources, 0, where), self._rows(rows.targets, 1, where)
        if not self._fitted.ranks_any_relation:
            self._require_type(sources, 0, where)
            self._require_type(targets, 1, where)

        def pieces() -> Iterator[Piece]:
            with phase("Scoring", len(sources)) as scoring:
                for start in range(0, max(1, len(sources)), _PAIRS_A_PIECE):
                    ends = [end[start : start + _PAIRS_A_PIECE] for end in (sources, targets)]
                    yield {
                        "source": id_column(self._run.ids, ends[0]),
                        "target": id_column(self._run.ids, ends[1]),
                        "score": from_numbers(self._scorer.pairs(ends[0], ends[1], count)),
                    }
                    scoring.advance(len(ends[0]))

        return Answers(pieces, form=self._run.id_form)

    def new_lists(
        self, history: Any, keys: Mapping[str, Any], top: int, candidates: Any, threads: int | None
    ) -> Answers:
        new = self._fitted.new_sources(self.relation, history, keys)
        users = np.arange(len(new.ids))
        listed = self._candidates(candidates)
        scorer = new.scorer if listed is None else new.scorer.among(listed)
        search = Search(scorer, users, self.relation.targets, new.seen.take, top, threads)
        form = replace(self._run.id_form, bare_kind=self.relation.source_type or "")
        return search.answers(new.ids, self._run.ids, form)

    def new_vectors(self, history: Any, keys: Mapping[str, Any]) -> dict[str, np.ndarray]:
        new = self._fitted.new_sources(self.relation, history, keys)
        return dict(zip(new.ids, new.vectors, strict=True))

    @cached_property
    def _popular(self) -> DotScorer:
        """Scores a target by its share of the relation's recent edges."""
        counts, targets = recent_popularity(self.relation), self.relation.targets
        return fixed_scorer(counts / counts[targets.start : targets.stop].sum())

    def _sources(self, nodes: Any) -> tuple[np.ndarray, NodeIds | None]:
        """The rows of the known ones, and the ids of any others, each once and in their order."""
        where = os.fspath(nodes) if isinstance(nodes, os.PathLike) else "nodes"
        rows, others = self._look_up(_node_names(nodes, "nodes", self._titles[0]), 0, where)
        known = rows[rows >= 0]
        self._require_type(known, 0, where)
        known = known[np.sort(np.unique(known, return_index=True)[1])]
        if not others:
            return known, None
        unknown = dict.fromkeys(others)
        log.warning(
            "%s: the run does not know %s of them, such as '%s', and gives them what is popular. "
            "Its own ids are like '%s'.",
            where,
            f"{len(unknown):,}",
            others[0],
            self._run.ids[self.relation.sources[0]],
        )
        return known, NodeIds(from_texts(unknown))

    def _candidates(self, given: Any) -> np.ndarray | None:
        """Their rows, ascending."""
        if given is None:
            return None
        where = os.fspath(given) if isinstance(given, os.PathLike) else "candidates"
        names, targets = _node_names(given, "candidates", self._titles[1]), self.relation.targets
        rows, _ = self._look_up(names, 1, where)
        known = within(rows, targets)
        if not known.any():
            raise UserError(
                f"{where}: none of them is a target that the run knows. Its own are like "
                f"'{self._run.ids[targets[0]]}'."
            )
        if not known.all():
            count, example = f"{(~known).sum():,}", names[int(known.argmin())]
            log.warning("%s: the run cannot list %s of them, such as '%s'.", where, count, example)
        return np.unique(rows[known])

    def _look_up(self, names: pa.Array, end: int, where: str) -> tuple[np.ndarray, list[str]]:
        """Each name's row or -1, and the typed ids of the latter. A known id that pandas or a
        spreadsheet has respelled must not pass for a stranger's."""
        index, kind = self._run.id_index, self._types[end]
        rows = index.rows_of_typed(names, kind)
        missing = np.flatnonzero(rows < 0)
        if not len(missing):
            return rows, []
        prefix = f"{kind}:" if kind else ""
        bare = (name.removeprefix(prefix) for name in NodeIds(names).take(missing))
        typed = [prefix + re.sub(r"^(-?\d+)\.0$", r"\1", name) for name in bare]
        rows[missing] = index.rows_of(typed)
        unknown = [name for name, row in zip(typed, rows[missing], strict=True) if row < 0]
        # Ids are sorted, so the first shows if any has leading zeros.
        first = self._run.ids[(self.relation.sources, self.relation.targets)[end][0]]
        if unknown and re.fullmatch(r"0\d+", first.removeprefix(prefix)):
            from pgl_dist.data.spelling import refuse_lost_zeros

            refuse_lost_zeros(from_texts(unknown), self._run.ids, where)
        return rows, unknown

    @cached_property
    def _titles(self) -> list[str | None]:
        """What the dataset's header called each end."""
        names = self.relation.graph.spec.get("edges", {}).get("names", {})
        return [names.get("source"), names.get("target")]

    def _rows(self, names: pa.Array, end: int, where: str) -> np.ndarray:
        """`end` is 0 for sources and 1 for targets."""
        rows = self._run.id_index.rows_of_typed(names, self._types[end])
        missing = np.flatnonzero(rows < 0)
        if len(missing):
            more = f", nor {len(missing) - 1:,} more of those given" if len(missing) > 1 else ""
            like = self._run.ids[(self.relation.sources, self.relation.targets)[end][0]]
            raise UserError(
                f"{where}: the run {self._run.path} has no node '{names[int(missing[0])]}'{more}. "
                f"Its ids are in nodes.txt, and are like '{like}'. Remove the others."
            )
        return rows

    def _require_type(self, rows: np.ndarray, end: int, where: str) -> None:
        fitting = within(rows, (self.relation.sources, self.relation.targets)[end])
        if not fitting.all():
            choice = (
                "give --relation"
                if self._fitted.ranks_any_relation
                else "train with target_relation="
            )
            raise UserError(
                f"{where}: '{self._run.ids[int(rows[np.argmin(fitting)])]}' is not a "
                f"{('source', 'target')[end]} of {self.relation.name}. Give nodes of the type "
                f"{self._types[end]}, or {choice} for another relation."
            )


def graph_of_same_nodes(run: "Run", given: Graph | str | os.PathLike[str]) -> Graph:
    """A path is read by the run's keys."""
    graph = given
    if not isinstance(graph, Graph):
        from pgl_dist.config.data import DataKeys
        from pgl_dist.partition.load import load_uncut

        values = {**run.config, "dataset": os.fspath(graph)}
        graph = load_uncut(DataKeys.among(values, str(run.path / CONFIG)))
    if not graph.ids.text().equals(run.ids.text()):
        raise UserError(
            f"The run {run.path} has {len(run.ids):,} nodes, and the {len(graph.ids):,} of the "
            f"given graph are not the same ones. {_GIVE_THE_GRAPH}"
        )
    return graph


def _nothing(sources: np.ndarray) -> RowSets:
    return RowSets(np.zeros(len(sources) + 1, np.int64), np.empty(0, np.int32))


def _node_names(nodes: Any, key: str, title: str | None) -> pa.Array:
    """In a file or a table, they are in the column `title` if there is one."""
    if isinstance(nodes, str) or not (
        np.iterable(nodes) or isinstance(nodes, os.PathLike) or is_frame(nodes)
    ):
        raise UserError(f"{key} takes a list of ids, such as [{nodes!r}], or a pathlib.Path.")
    if isinstance(nodes, list | tuple | range):
        return from_texts(map(str, nodes))
    from pgl_dist.data.nodes.files import read_listed_nodes

    source = Path(nodes).expanduser() if isinstance(nodes, os.PathLike) else nodes
    return decoded(read_listed_nodes(source, key, title))
