"""The graph that a stored run ranks in: its own, or one that the user gives in its place."""

from pathlib import Path
from typing import TYPE_CHECKING

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import load_dataset
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.partition.whole import read_whole

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

_GIVE_THE_GRAPH = "Give the graph that it was trained on: --dataset PATH, or graph= in Python."


def training_graph(run: "Run", given: Graph | Path | None = None) -> Graph:
    if given is None:
        if run.training_graph is None:
            raise UserError(
                f"The run {run.path} holds no graph, and its dataset has changed or is gone. "
                + _GIVE_THE_GRAPH
            )
        return run.training_graph
    graph = given if isinstance(given, Graph) else _read_as_trained(run, given)
    if len(graph.ids) != len(run.ids) or not graph.ids.text().equals(run.ids.text()):
        raise UserError(
            f"The run {run.path} has {len(run.ids):,} nodes, and the {len(graph.ids):,} of the "
            f"given graph are not the same ones. {_GIVE_THE_GRAPH}"
        )
    return graph


def _read_as_trained(run: "Run", dataset: Path) -> Graph:
    if is_partition_folder(dataset):
        return read_whole(dataset)
    values = {name: run.config[name] for name in DataKeys.model_fields if name in run.config}
    values["dataset"] = str(dataset)
    return load_dataset(check_keys(DataKeys, values, str(run.path / "config.yaml")))
