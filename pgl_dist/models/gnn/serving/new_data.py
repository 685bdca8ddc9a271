"""Loads the graph to predict on, with the keys that said how to read the training data."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import load_graph
from pgl_dist.data.request import UnusedKey
from pgl_dist.data.tabular.source import inner_suffix
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.features.schema import FeatureSchema
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder
from pgl_dist.partition.whole import read_whole
from pgl_dist.runs.run import Run

log = logging.getLogger(__name__)

# These name the training data, or concern only its labels. Every other data key carries over.
_OWN = ("dataset", "relations", "nodes", "features", "labels", "split", "task")
# These say what the data means. The others say how a file is written.
_OF_MEANING = ("directed", "node_types", "label_type", "feature_columns", "task")
# These carry over only to an edge file of the same kind.
_OF_THE_EDGE_FILE = ("format", "separator", "header", "skip_lines")


@dataclass(frozen=True)
class NewData:
    graph: Graph
    normalize: bool  # normalize_features is still to be applied, once the columns are matched


def load_new_data(
    run: Run, schema: FeatureSchema | None, source: Any, keys: Mapping[str, Any]
) -> NewData:
    """`source` is what `load_graph` takes. With none, `keys` change the run's own data keys."""
    keys = dict(keys)
    if isinstance(source, str | os.PathLike):
        keys["dataset"], source = os.fspath(source), None
    stored = _stored_keys(run, schema)
    normalize = bool(keys.pop("normalize_features", stored.pop("normalize_features", False)))
    if isinstance(source, Graph) and not keys:  # nothing here may cost what the whole graph does
        data = NewData(source, normalize)
    elif source is None and not (keys.get("dataset") or keys.get("relations")):
        own = {name: run.config[name] for name in DataKeys.model_fields if name in run.config}
        own |= {"feature_columns": stored.get("feature_columns"), "normalize_features": False}
        if "features" in keys:
            own["category_columns"] = stored.get("category_columns")
        data = _load(run, None, own, keys, normalize)
    else:
        load = partial(_load, run, source, keys=keys, normalize=normalize)
        data = _load_with_inherited(load, _inherited(stored, keys))
    for fact in ("directed", "weighted") if schema else ():
        if getattr(schema, fact) != getattr(data.graph, fact):
            log.warning(
                "The model was trained on a graph with %s=%s, and this graph is read otherwise.",
                *(fact, str(getattr(schema, fact)).lower()),
            )
    return data


def normalizes_rows(run: Run) -> bool:
    return bool(_stored_keys(run, None).get("normalize_features"))


def _stored_keys(run: Run, schema: FeatureSchema | None) -> dict[str, Any]:
    """The data keys that were set for the run, or for the partition folder that it trained on."""
    fields, dataset = DataKeys.model_fields, run.config.get("dataset")
    stored = {k: v for k, v in run.config.items() if k in fields and v != fields[k].default}
    if dataset and is_partition_folder(dataset):
        stored |= PartitionFolder.open(dataset).marker["data_keys"]
    if schema is None:  # its release took no categories, and took masks for features
        stored["feature_columns"] = "numbers"
        return stored
    if schema.directed:
        stored["directed"] = True
    # A few new rows could all look like numbers, or could not be told from numbers with mistakes.
    if texts := [name for table in schema.tables for name in table.categories]:
        stored["category_columns"] = texts
    return stored


def _inherited(stored: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    left = {*_OWN, *keys}
    if inner_suffix(Path(stored.get("dataset", ""))) != inner_suffix(
        Path(keys.get("dataset") or "")
    ):
        left |= {*_OF_THE_EDGE_FILE}
    if keys.get("relations"):
        left.add("node_types")
    if keys.get("labels") is not None and "task" not in keys:
        left.remove("task")
    return {name: value for name, value in stored.items() if name not in left}


def _load_with_inherited(
    load: Callable[[dict[str, Any]], NewData], inherited: dict[str, Any]
) -> NewData:
    """Drops an inherited key, such as `columns`, with a warning if the new file does not fit it."""
    form = [name for name in inherited if name not in _OF_MEANING]
    failures = []
    for dropped in dict.fromkeys([(), *((name,) for name in form), tuple(form)]):
        kept = {name: value for name, value in inherited.items() if name not in dropped}
        try:
            data = _load_with_used(load, kept)
        except UserError as error:
            failures.append(str(error))
            continue
        if dropped:
            shown = _shown({name: inherited[name] for name in dropped})
            log.warning(
                "This data is read without the run's %s, which gave: %s", shown, failures[0]
            )
        if shown := _shown(kept):
            log.info("Read with the run's keys %s.", shown)
        return data
    failure = " Without the run's keys: ".join(dict.fromkeys([failures[0], failures[-1]]))
    if shown := _shown(inherited):
        raise UserError(
            f"{failure} The data was read with the run's keys {shown}. Give a key again to change "
            "it, or as KEY=null to drop it."
        )
    raise UserError(failure)


def _load_with_used(load: Callable[[dict[str, Any]], NewData], keys: dict[str, Any]) -> NewData:
    """Removes those of `keys` that data of this kind has no use for."""
    while True:
        try:
            return load(keys)
        except UnusedKey as error:
            if keys.pop(error.name, None) is None:
                raise


def _shown(keys: Mapping[str, Any]) -> str:
    given = {name: value for name, value in keys.items() if value != "numbers"}
    return " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in given.items())


def _load(
    run: Run, source: Any, stored: dict[str, Any], keys: Mapping[str, Any], normalize: bool
) -> NewData:
    values = {**stored, **keys}
    check_keys(DataKeys, {k: None for k in keys if k not in DataKeys.model_fields}, "predict")
    dataset = values.get("dataset")
    if source is None and dataset is None and not values.get("relations"):
        raise UserError(
            f"The run {run.path} was given its graph in Python. Give --dataset, or the graph."
        )
    if source is not None or not dataset or not is_partition_folder(dataset):
        return NewData(load_graph(source, **values), normalize)
    if (scaled := PartitionFolder.open(dataset).normalized) and not normalize:
        raise UserError(
            f"{dataset} holds normalised features, and the model of {run.path} is to be given "
            "them unscaled. Set --dataset to the graph that the folder was made from."
        )
    # The run's other data keys are already in the folder.
    graph = load_graph(read_whole(dataset), **{**keys, "dataset": None})
    return NewData(graph, normalize and (not scaled or "features" in keys))
