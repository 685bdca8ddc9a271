"""The graph to predict on: the run's own, or new data that is read as the run's was."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import load_graph
from pgl_dist.data.nodes.layout import is_label_name
from pgl_dist.data.nodes.settling import normalized
from pgl_dist.data.pairs import later_keys
from pgl_dist.data.tabular.source import inner_suffix
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.models.gnn.features.schema import FeatureSchema
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder, read_whole
from pgl_dist.runs.run import Run

# These carry over only to an edge file of the same kind.
_OF_THE_DIALECT = ("format", "separator", "skip_lines", "comment", "encoding", "decimal")
_OF_LABELS = ("label_column", "exact_classes", "task")


def load_new_data(
    run: Run, schema: FeatureSchema, source: object, given: Mapping[str, Any]
) -> Graph:
    """`source` is what `load_graph` takes, or None for the run's own graph."""
    check_keys(DataKeys, {k: None for k in given if k not in DataKeys.model_fields}, "predict")
    keys = dict(given)
    if source is None:
        source = keys.pop("dataset", None)
    if source is None and not keys.get("relations"):
        source = run.graph
        if source is None:
            raise UserError(
                f"The run {run.path} kept no graph, and its data has changed or is gone. Give "
                "--dataset, with features= if it had any."
            )
    if isinstance(source, str | os.PathLike) and is_partition_folder(os.fspath(source)):
        folder = PartitionFolder.open(os.fspath(source))
        source = read_whole(folder.path)
        source = normalized(source) if folder.normalized else source
    if isinstance(source, Graph) and not keys:  # nothing here may cost what the whole graph does
        return _as_trained(source, schema)
    spec = run.graph.spec if run.graph else {}
    if not isinstance(source, Graph):
        keys = later_keys(spec, source, _dialect(run, source) | keys)
    if keys.get("features") is not None:
        keys = _feature_keys(spec.get("features", {}), schema) | keys
    if keys.get("labels") is not None:
        keys = {name: run.config.get(name) for name in _OF_LABELS} | keys
    elif isinstance(source, Graph):  # new features may not lose a column that resembles its labels
        source = replace(source, labels=None)
    return _as_trained(load_graph(source, **keys), schema)


def _dialect(run: Run, source: object) -> dict[str, Any]:
    if not isinstance(source, str | os.PathLike):
        return {}
    suffix = inner_suffix(Path(source))
    if not suffix or suffix != inner_suffix(Path(run.config.dataset or "")):
        return {}
    return {name: run.config[name] for name in _OF_THE_DIALECT if run.config.get(name)}


def _feature_keys(spec: Mapping[str, Any], schema: FeatureSchema) -> dict[str, Any]:
    keys = dict(spec)
    # A few new rows could all look like numbers, or could not be told from numbers with mistakes.
    if texts := [name for table in schema.tables for name in table.categories]:
        keys["category_columns"] = texts
    if len(schema.tables) == 1 and schema.tables[0].names is not None:
        numeric = (re.sub(r"\[\d+\]$", "", name) for name in schema.tables[0].names)
        names = [*dict.fromkeys(numeric), *texts]
        # A feature called `class` would otherwise be taken for the label.
        if "feature_columns" in keys or any(map(is_label_name, names)):
            keys["feature_columns"] = names
    return keys


def _as_trained(graph: Graph, schema: FeatureSchema) -> Graph:
    """What the model has no use for is dropped. What it needs cannot be made up."""
    for fact in ("directed", "weighted"):
        if getattr(schema, fact) and not getattr(graph, fact):
            raise UserError(
                f"The model was trained on a {fact} graph, and this one is not. Give such edges, "
                f"and load them with {fact}=true."
            )
    if graph.weighted and schema.weighted is False:
        graph = replace(graph, weights=None)
    if graph.directed and not schema.directed:
        sources = np.repeat(graph.nodes, graph.outdegree())
        both = build_graph(graph.ids, sources, graph.neighbors, graph.weights)
        edges = {name: getattr(both, name) for name in ("offsets", "neighbors", "weights")}
        graph = replace(graph, **edges, directed=False)
    return graph
