"""A finished knowledge graph run: it completes queries and scores triples, by name."""

import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pgl_dist.data.triples.files import read_triples
from pgl_dist.data.triples.questions import read_questions
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import decoded, from_numbers, from_texts
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.knowledge.evaluation import score_later
from pgl_dist.models.knowledge.keys import keys_for_file
from pgl_dist.models.knowledge.model import Model
from pgl_dist.models.knowledge.rules import Rules
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.tables import RELATION_TABLE
from pgl_dist.models.knowledge.triples import KnowledgeGraph, Triples
from pgl_dist.models.knowledge.warm_start import stored_knowledge
from pgl_dist.progress import phase
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import Scorer
from pgl_dist.runs.answers import Answers, Piece, id_column
from pgl_dist.runs.contents import RULES
from pgl_dist.runs.fitted import FittedModel
from pgl_dist.runs.seen import inherited_seen
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.store import block_name

if TYPE_CHECKING:
    from pgl_dist.runs.update_job import Change, UpdateJob

INVERSE = "^-1"  # ends the exported name of a relation's inverse
_MOST_NAMES_COMPARED = 100_000  # for a suggestion


class FittedKnowledge(FittedModel):
    answers_triples = True

    def scorer(self, relation: Relation) -> Scorer:
        raise UserError(
            f"The run {self.run.path} is a knowledge graph, which ranks entities for a relation. "
            "Use `pgl-dist complete`."
        )

    def complete(self, queries: Any, top: int, threads: int, keys: Mapping[str, Any]) -> Answers:
        data, model = self._data, replace(self._model, threads=threads)
        asked = read_questions(queries, keys_for_file(keys, reads_weights=False), data.layout)
        where = f"{asked.where}, query"
        given = self._rows(data.entities, from_texts(asked.entities), "entity", where)
        relations = self._rows(data.relations, from_texts(asked.relations), "relation", where)
        for_heads = np.array(asked.ask_for_heads)
        top = min(top, len(data.entities))

        def pieces() -> Iterator[Piece]:
            with phase("Completing", len(given)) as completing:
                for block in model.blocks(len(given), top):
                    with_inverses = 2 * relations[block] + for_heads[block]
                    lists = model.best(given[block], with_inverses, top)
                    lines, places = np.nonzero(lists.targets >= 0)
                    found, numbers = lists.targets[lines, places], block.start + lines
                    heads = np.where(for_heads[numbers], found, given[numbers])
                    tails = np.where(for_heads[numbers], given[numbers], found)
                    yield {
                        "query": from_numbers(numbers + 1),
                        "rank": from_numbers(places.astype(np.int32) + 1),
                        **self._names(Triples(heads, relations[numbers], tails)),
                        "score": from_numbers(lists.scores[lines, places]),
                    }
                    completing.advance(block.stop - block.start)

        return Answers(pieces)

    def score_triples(self, source: Any, threads: int, keys: Mapping[str, Any]) -> Answers:
        data, model = self._data, replace(self._model, threads=threads)
        reading = keys_for_file(keys, reads_weights=False).changed(weighted=False)
        named = read_triples(source, reading, data.as_earlier())
        where = f"{named.where}, triple"
        triples = Triples(
            self._rows(data.entities, named.heads, "entity", where),
            self._rows(data.relations, named.relations, "relation", where),
            self._rows(data.entities, named.tails, "entity", where),
        )

        def pieces() -> Iterator[Piece]:
            with phase("Scoring", len(triples)) as scoring:
                for block in model.blocks(len(triples)):
                    some = triples.take(block)
                    as_tail, as_head = np.split(model.scores(some.arcs()), 2)
                    yield self._names(some) | {
                        "score": from_numbers((as_head + as_tail) / 2),
                        "head_score": from_numbers(as_head),
                        "tail_score": from_numbers(as_tail),
                    }
                    scoring.advance(len(some))

        return Answers(pieces)

    def score_edges(self, edges: Any, keys: Mapping[str, Any]) -> dict[str, float]:
        data = self._data
        named = read_triples(edges, keys_for_file(keys), data.as_earlier())
        model = replace(self._model, threads=default_threads())
        return score_later(model, data, named, inherited_seen(self.run.path))

    def relation_vectors(self) -> tuple[NodeIds, np.ndarray]:
        names = [name + ending for name in self._data.relations for ending in ("", INVERSE)]
        return NodeIds(from_texts(names)), self._relations

    def export_weights(self, folder: Path) -> None:
        shutil.copytree(self.run.file("model"), folder / "persistables")
        with (folder / "relations.txt").open("wb") as file:
            file.writelines(self.relation_vectors()[0].lines())

    def update(self, job: "UpdateJob") -> "Change":
        from pgl_dist.models.knowledge.update import update_knowledge

        return update_knowledge(self.run, job)

    @cached_property
    def _data(self) -> KnowledgeGraph:
        return stored_knowledge(self.run)

    @cached_property
    def _relations(self) -> np.ndarray:
        return TensorFile(self.run.file(f"model/{block_name(RELATION_TABLE, 0)}")).read()

    @cached_property
    def _model(self) -> Model:
        scoring, rules = MODELS[self.run.config.model], Rules.read(self.run.file(RULES))
        return Model(scoring, self.run.vector_file, self._relations, self._data.facts, rules, 1)

    def _names(self, triples: Triples) -> Piece:
        return {
            "head": id_column(self._data.entities, triples.heads),
            "relation": id_column(self._data.relations, triples.relations),
            "tail": id_column(self._data.entities, triples.tails),
        }

    def _rows(self, known: NodeIds, names: pa.Array, kind: str, where: str) -> np.ndarray:
        """An IRI may be written in its angle brackets, and an accent in either Unicode form."""
        rows = np.array(known.rows_of(names))
        missing = np.flatnonzero(rows < 0)
        texts = [str(name) for name in decoded(names).take(from_numbers(missing)).to_pylist()]
        bare = texts
        if self._data.layout.get("rdf"):
            bare = [text.removeprefix("<").removesuffix(">") for text in texts]
        if texts:
            as_typed = known.rows_of(bare)
            composed = known.rows_of(unicodedata.normalize("NFC", text) for text in bare)
            decomposed = known.rows_of(unicodedata.normalize("NFD", text) for text in bare)
            rows[missing] = np.where(as_typed >= 0, as_typed, np.maximum(composed, decomposed))
        if not (rows < 0).any():
            return rows
        unknown = np.flatnonzero(rows[missing] < 0)
        name = texts[unknown[0]]
        more = f", nor {len(unknown) - 1:,} more of those given" if len(unknown) > 1 else ""
        hint = suggestion(name, known) if len(known) <= _MOST_NAMES_COMPARED else ""
        raise UserError(
            f"{where} {missing[unknown[0]] + 1}: the run has no {kind} {name!r}{more}.{hint} Its "
            f"names are like {', '.join(map(repr, known[:3]))}. `pgl-dist update` adds new ones."
        )
