"""What it takes to rank with a stored run: the graph that it trained on."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import load_dataset
from pgl_dist.errors import UserError
from pgl_dist.evaluation.holdout import hold_out
from pgl_dist.evaluation.link_folder import read_training_graph
from pgl_dist.graph.graph import Graph, fingerprint
from pgl_dist.graph.relations import named_adjacencies
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.partition.whole import read_whole
from pgl_dist.storage.versions import RUN_FORMAT, read_versioned

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

log = logging.getLogger(__name__)

_GIVE_THE_GRAPH = "Give the graph that it was trained on: --dataset PATH, or graph= in Python."


def training_graph(run: "Run", given: Graph | str | Path | None = None) -> Graph:
    """The run's own copy if it has one. Or else its dataset, or a `given` one, is read again."""
    stored = read_training_graph(run.path) or run.graph
    if stored and given is None:
        return stored
    graph = given if isinstance(given, Graph) else _read_dataset(run, given)
    if len(graph.ids) != len(run.ids) or not graph.ids.text().equals(run.ids.text()):
        raise UserError(
            f"The run {run.path} has {len(run.ids):,} nodes, and the {len(graph.ids):,} of "
            f"{'the given graph' if given else 'its dataset as it is now'} are not the same ones. "
            + _GIVE_THE_GRAPH
        )
    if given is None:
        stated = read_versioned(run.path / "run.json", RUN_FORMAT).get("graph")
        if run.config.trainer == "skipgram" and stated != fingerprint(
            graph, *named_adjacencies(graph, run.config)
        ):
            log.warning("The dataset has changed since training. Its present edges are used.")
    if stored is None and run.config.get("holdout"):  # links/ of format 1: the split is made again
        return hold_out(graph, run.config.holdout, run.config.seed)[0]
    return graph


def _read_dataset(run: "Run", dataset: str | Path | None) -> Graph:
    values = {name: run.config[name] for name in DataKeys.model_fields if name in run.config}
    if dataset is not None:
        values["dataset"] = str(dataset)
    keys = check_keys(DataKeys, values, str(run.path / "config.yaml"))
    if not (keys.dataset or keys.relations):
        raise UserError(f"The run {run.path} was given its graph in Python. {_GIVE_THE_GRAPH}")
    try:
        if keys.dataset and is_partition_folder(keys.dataset):
            return read_whole(Path(keys.dataset))
        return load_dataset(keys)
    except UserError as error:
        if dataset is not None:
            raise
        raise UserError(
            f"The run {run.path} needs its dataset, to tell which edges exist: {error} "
            + _GIVE_THE_GRAPH
        ) from None
