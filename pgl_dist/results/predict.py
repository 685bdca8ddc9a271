"""Applies a finished run's model to every node of a graph."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import load_dataset
from pgl_dist.devices.choose import choose_device
from pgl_dist.devices.host import default_threads
from pgl_dist.devices.paddle_runtime import paddle_state_restored
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.gnn.inference import Inference
from pgl_dist.gnn.layouts.replicated import ReplicatedLayout
from pgl_dist.gnn.objective import predicted, probabilities, require_features
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.node_data import Labels
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder
from pgl_dist.partition.whole import read_whole
from pgl_dist.runs.stored import StoredRun
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.table_writer import Piece, check_table_path, write_table


def write_predictions(
    run: StoredRun, keys: Mapping[str, Any], path: Path, *, raw_ids: bool = False
) -> None:
    """`keys` are data keys: with a `dataset` those of a new graph, else changes to the run's."""
    check_table_path(path)
    if run.config.trainer == "skipgram":
        raise UserError(
            f"The run {run.path} trained {run.config.model}, which has vectors but no model to "
            "apply. Use `pgl-dist export` for the vectors."
        )
    graph = _graph(run, keys)
    write_table(path, _pieces(run, graph, model_outputs(run, graph)), raw_ids=raw_ids)


@paddle_state_restored()
def model_outputs(run: StoredRun, graph: Graph) -> np.ndarray:
    """float32 [nodes, outputs]: the logits, or an unsupervised model's embeddings."""
    from pgl_dist.gnn.learner import load_model

    features = require_features(graph.features)
    group, threads = Group(choose_device("auto")), default_threads()
    model = load_model(run, group.device, threads)
    if features.shape[1] != model.in_size:
        raise UserError(
            f"The graph has {features.shape[1]} feature columns, and the model of {run.path} "
            f"takes {model.in_size}. Give features of the kind that it was trained on."
        )
    inference = Inference(ReplicatedLayout(graph, group, threads), group, threads)
    table: Any = inference.run(model).final
    return np.asarray(table.array)


def _graph(run: StoredRun, keys: Mapping[str, Any]) -> Graph:
    # A new graph has files of its own, but its features must be scaled as the model's were.
    kept = ["normalize_features"] if keys.get("dataset") else list(DataKeys.model_fields)
    values = {name: run.config[name] for name in kept if name in run.config}
    if _holds_normalized_parts(run.config.get("dataset")):
        values["normalize_features"] = True
    data = check_keys(DataKeys, {**values, **keys}, "predict")
    if data.dataset is None and not data.relations:
        raise UserError(f"The run {run.path} was given its graph in Python. Give --dataset.")
    if data.dataset is None or not is_partition_folder(data.dataset):
        return load_dataset(data)
    scaled = _holds_normalized_parts(data.dataset)
    if scaled and not data.normalize_features:
        raise UserError(
            f"{data.dataset} holds normalised features, and the model of {run.path} is to be given "
            "them unscaled. Set --dataset to the graph that the folder was made from."
        )
    # The run's other data keys are already in the folder.
    rest = {**keys, "dataset": None, "normalize_features": data.normalize_features and not scaled}
    return load_dataset(check_keys(DataKeys, rest, "predict"), read_whole(Path(data.dataset)))


def _holds_normalized_parts(dataset: str | None) -> bool:
    return bool(
        dataset and is_partition_folder(dataset) and PartitionFolder.open(dataset).normalized
    )


def _pieces(run: StoredRun, graph: Graph, outputs: np.ndarray) -> Iterator[Piece]:
    labels = None if run.config.trainer == "unsupervised" else run.labels
    if labels is None and run.config.trainer != "unsupervised":
        raise UserError(f"The run {run.path} has lost its labels.npz. Restore it from a copy.")
    for rows in row_runs(len(outputs), 32 * outputs.shape[1]):
        values = outputs[rows]
        if labels is None:
            columns = {f"v{number}": column for number, column in enumerate(values.T.copy())}
        else:
            columns = _class_columns(values, labels)
        yield {"id": graph.ids.text(rows.start, rows.stop), **columns}


def _class_columns(logits: np.ndarray, labels: Labels) -> dict[str, Any]:
    names = np.array(labels.classes, object)
    chosen, chances = (f(logits, labels.multi_label) for f in (predicted, probabilities))
    if labels.multi_label:
        columns: dict[str, Any] = {"labels": ["|".join(names[row]) for row in chosen]}
    else:
        columns = {"label": names[chosen].tolist(), "probability": chances.max(axis=1)}
    return columns | {f"p_{n}": column for n, column in zip(names, chances.T.copy(), strict=True)}
