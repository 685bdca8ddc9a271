"""What a `Run` asks of its model family."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.config.user_models import ModelSource
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.relation import Relation, choose_relation
from pgl_dist.ranking.scorers import Scorer, cosine_scorer
from pgl_dist.runs.predictions import Predictions

if TYPE_CHECKING:
    from pgl_dist.runs.answers import Answers
    from pgl_dist.runs.run import Run
    from pgl_dist.runs.update_job import Change, UpdateJob


@dataclass(frozen=True)
class NewSources:
    """Users and their given histories. They are numbered from 0, in the order of `ids`."""

    ids: NodeIds
    scorer: Scorer
    seen: RowSets  # the targets that each has already
    vectors: np.ndarray


class FittedModel:
    """A finished run's model. By default it is no more than the run's vectors."""

    ranks_any_relation = True  # or only the one that it was fitted to
    trained_on_labels = False
    answers_triples = False  # then `Run.score` takes triples in place of pairs

    def __init__(self, run: "Run") -> None:
        self.run = run

    def scorer(self, relation: Relation) -> Scorer:
        """The score that the model was trained to raise, for `recommend` and `score`."""
        return cosine_scorer(self.run.vector_file.read)

    def own_relation(self, graph: Graph) -> Relation:
        """The one that the run ranks in `graph`, unless it is asked for another."""
        tested = self.run.document("links/links.json") or {}
        return choose_relation(graph, self.run.config, tested.get("relation"))

    def new_sources(self, relation: Relation, history: Any, keys: Mapping[str, Any]) -> NewSources:
        """`history` is as `Run.recommend_new` takes it, and `keys` say how to read it."""
        raise UserError(
            f"The run {self.run.path} trained {self.run.config.model}, which knows only the "
            "nodes that it trained on. The recipe `recommend` serves new users."
        )

    def score_edges(self, edges: Any, keys: Mapping[str, Any]) -> dict[str, float]:
        """The link scores on a later log. `keys` say how to read that file or table."""
        from pgl_dist.evaluation.later_log import score_later_log
        from pgl_dist.runs.seen import inherited_seen

        run = self.run
        if run.training_graph is None:
            raise UserError(f"The run {run.path} holds no graph, and its dataset has changed.")
        relation = self.own_relation(run.training_graph)
        model = run.vector_file.read, self.scorer(relation)
        return score_later_log(edges, keys, run.config, relation, inherited_seen(run.path), *model)

    def update(self, job: "UpdateJob") -> "Change":
        """Writes a finished run in `job.folder`, from this one and `job.rows`.

        It reads the rows and passes them to `job.take_rows` before any long work. It never writes
        to this run. A family that goes on training ends with `training.beginning.train_update`.
        """
        raise UserError(
            f"The run {self.run.path} trained {self.run.config.model}, which takes no update. Its "
            "model applies to a newer graph as it is: use `pgl-dist predict` with --dataset."
        )

    def predict(
        self,
        graph: Any,
        nodes: Any,
        keys: Mapping[str, Any],
        device: str,
        model: ModelSource | None,
    ) -> Predictions:
        """See `Run.predict`."""
        raise self._only_vectors()

    def predict_rows(
        self, rows: Any, tables: Any, keys: Mapping[str, Any], device: str
    ) -> Predictions:
        """See `Run.predict`. `tables` take the place of the stored ones."""
        raise UserError(
            f"The run {self.run.path} was not trained on related tables, so it has no rows to "
            "predict for. The recipe `relational` does that."
        )

    def complete(self, queries: Any, top: int, threads: int, keys: Mapping[str, Any]) -> "Answers":
        """See `Run.complete`."""
        raise self._no_triples()

    def score_triples(self, source: Any, threads: int, keys: Mapping[str, Any]) -> "Answers":
        """See `Run.score`."""
        raise self._no_triples()

    def relation_vectors(self) -> tuple[NodeIds, np.ndarray]:
        """The names of the relations and of their inverses, and a row for each."""
        raise self._no_triples()

    def export_inference(self, folder: Path, model: ModelSource | None) -> None:
        """Makes `folder`, with a Paddle program that computes the model on any graph."""
        raise self._only_vectors()

    def export_weights(self, folder: Path) -> None:
        """Adds to the export `paddle` whatever the model has beside its vectors."""

    def _only_vectors(self) -> UserError:
        return UserError(
            f"The run {self.run.path} trained {self.run.config.model}, which has vectors but no "
            "model to apply. Use `pgl-dist export` for the vectors, in a format such as parquet or "
            "paddle."
        )

    def _no_triples(self) -> UserError:
        return UserError(
            f"The run {self.run.path} trained {self.run.config.model}, which has no vectors of "
            "relations. The recipe `knowledge_graph` trains on triples."
        )
