"""A finished GNN: it predicts on any graph, and exports itself."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.user_models import ModelSource
from pgl_dist.errors import UserError
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import DotScorer, Scorer
from pgl_dist.runs.fitted import FittedModel
from pgl_dist.runs.predictions import Predictions
from pgl_dist.runs.run import Run


class FittedGnn(FittedModel):
    """Only the methods that apply the model import Paddle."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        on_links = run.config.get("task") == "link"
        self._learned_from_edges = on_links or run.config.trainer == "unsupervised"
        # A model that learns from edges has seen the labels too, if they chose its weights.
        chosen_by_labels = not on_links and "valid" in run.metrics
        self.trained_on_labels = chosen_by_labels or not self._learned_from_edges

    def scorer(self, relation: Relation) -> Scorer:
        if not self._learned_from_edges:
            return super().scorer(relation)
        vectors = self.run.vector_file.read
        return DotScorer(vectors, vectors)

    def predict(
        self,
        graph: Any,
        nodes: Any,
        keys: Mapping[str, Any],
        device: str,
        model: ModelSource | None,
    ) -> Predictions:
        from pgl_dist.models.gnn.serving.predict import predict

        return predict(self.run, graph, nodes, keys, device, model)

    def export_inference(self, folder: Path, model: ModelSource | None) -> None:
        from pgl_dist.models.gnn.serving.export import write_inference

        write_inference(self.run, folder, model)

    def export_weights(self, folder: Path) -> None:
        shutil.copytree(self.run.file("model"), folder / "persistables")
        shutil.copyfile(self.run.path / "config.yaml", folder / "config.yaml")


class FittedRelational(FittedModel):
    trained_on_labels = True

    def predict(
        self,
        graph: Any,
        nodes: Any,
        keys: Mapping[str, Any],
        device: str,
        model: ModelSource | None,
    ) -> Predictions:
        raise UserError(
            f"The run {self.run.path} predicts for rows at a time. Give a file of their keys and "
            "times as --rows, or rows= in Python."
        )

    def predict_rows(
        self, rows: Any, tables: Any, keys: Mapping[str, Any], device: str
    ) -> Predictions:
        from pgl_dist.models.gnn.relational.predict import predict_rows

        return predict_rows(self.run, rows, tables, keys, device)

    def export_inference(self, folder: Path, model: ModelSource | None) -> None:
        raise UserError(
            f"The model of {self.run.path} samples its tables by time, which an exported program "
            "cannot do. Serve it with `pgl-dist predict --rows`, or Run.predict."
        )

    def export_weights(self, folder: Path) -> None:
        FittedGnn(self.run).export_weights(folder)


def fitted_model(run: Run) -> FittedModel:
    return FittedRelational(run) if run.config.trainer == "relational" else FittedGnn(run)
