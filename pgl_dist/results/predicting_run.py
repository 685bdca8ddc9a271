"""The part of `Run` that applies its GNN."""

from typing import TYPE_CHECKING, Any

from pgl_dist.config.user_models import ModelSource
from pgl_dist.runs.stored import StoredRun

if TYPE_CHECKING:
    from pgl_dist.results.serving.predictions import Predictions


class PredictingRun(StoredRun):
    def predict(
        self,
        graph: Any = None,
        nodes: Any = None,
        *,
        model: ModelSource | None = None,
        device: str = "auto",
        **keys: Any,
    ) -> "Predictions":
        """Applies the run's GNN to a graph, which is read as the training data was.

        Args:
            graph: A Graph, or anything that `load_graph` takes. Default: the training data.
            nodes: The ids to score, or a file of them. They are scored from their k-hop
                neighbourhoods alone. Default: all nodes.
            model: Your own model's class, factory or "MODULE:CLASS", if the run trained one.
            device: "auto", "cpu" or "gpu".
            **keys: Data keys for the graph, such as `features`.

        Returns:
            The `ids`, their `values` and their `labels`, in the order of `nodes`.

        Example:
            >>> run.predict("today.csv", nodes=["alice"], features="people.csv").labels
        """
        from pgl_dist.results.predict import predict

        return predict(self, graph, nodes, keys, device, model)
