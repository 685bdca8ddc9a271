"""How earlier releases split a GNN's nodes, and encoded their features."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.nodes.settling import DEFAULT_SHARES
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.features import Matrix, columns_of, is_sparse, row_normalized, stack_rows
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.node_data import Split
from pgl_dist.models.gnn.features.schema import (
    FeatureSchema,
    NodeInputs,
    TableSchema,
    encode,
)
from pgl_dist.models.gnn.features.vectors import VECTORS_FILE
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder
from pgl_dist.partition.load import load_uncut
from pgl_dist.partition.part import roles_of
from pgl_dist.partition.split import with_labelled_split
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.training.trainer import Inputs
from pgl_dist.upgrade.earlier import Earlier, earlier_fingerprint
from pgl_dist.upgrade.hold_outs import earlier_hold_out
from pgl_dist.upgrade.keys import pin_node_keys

_SPLIT_FILE = "split.json"


def todays_schema(earlier: Earlier, content: dict[str, Any] | None) -> dict[str, Any] | None:
    """schema.json in today's form. `content` is None if the run lacks the file."""
    if not earlier.is_gnn or (content and content["format"] > 1):
        return content
    content = content or _plain_schema(earlier)
    dataset, features = earlier.keys.get("dataset"), earlier.keys.get("features")
    normalize = bool(earlier.keys.get("normalize_features"))
    if dataset and is_partition_folder(dataset):
        normalize |= PartitionFolder.open(dataset).normalized
    from_run = isinstance(features, str) and Path(features, "run.json").exists()
    added = {"normalize": normalize, "from_run": from_run}
    content = {name: value for name, value in content.items() if name != "scaling"}
    return content | {"format": 2, "tables": [table | added for table in content["tables"]]}


def with_earlier_split(earlier: Earlier, graph: Graph) -> Graph | None:
    """The graph of a GNN run. None if this is not the data that it was trained on."""
    candidates = (replace(graph, split=split) for split in _earlier_splits(graph))
    return next((one for one in candidates if _was_trained_on(earlier, one)), None)


def resumed_gnn_keys(earlier: Earlier, config: GnnKeys, inputs: Inputs, group: Group) -> GnnKeys:
    """With the encoding, the split and the metric that it began with. Other data is refused."""
    stored = inputs.folder.stored_keys()
    config = config.changed(encode_categories=stored["encode_categories"])
    if config.scale_features == "auto":
        config = config.changed(scale_features=stored["scale_features"])
    path = inputs.folder.path / _SPLIT_FILE
    asked = earlier.keys.get("split") if config.split == str(path) else config.split
    reading = config.changed(split=asked)

    def as_begun() -> dict[str, str]:
        graph = with_earlier_split(earlier, load_uncut(reading, inputs.graph))
        if graph is None:
            raise UserError(
                "This job cannot resume the stored run: the graph or its node data has "
                "changed. Put that back, or set output= to a new folder."
            )
        changes = {}
        # Format 1 chose by accuracy. With several labels a node, `auto` is the metric it had.
        if earlier.format == 1 and graph.labels and not graph.labels.multi_label:
            changes["metric"] = "accuracy"
        if graph.split and not is_partition_folder(config.dataset) and config.task != "link":
            write_json(path, {k: list(graph.ids.take(v)) for k, v in vars(graph.split).items()})
            changes["split"] = str(path)
        return changes

    return config.changed(**group.on_first(as_begun))


def _plain_schema(earlier: Earlier) -> dict[str, Any]:
    """The model of a run without a schema takes the numbers as they are."""
    keys = dict(earlier.keys)
    pin_node_keys(earlier, keys)
    try:
        graph = load_uncut(DataKeys.among(keys, "config"))
    except UserError:
        graph = None
    width = _input_width(earlier)
    schema = FeatureSchema([TableSchema(width)], directed=bool(keys["directed"]), weighted=None)
    matrix = graph.feature_matrix if graph else None
    if graph and matrix is not None and width in (0, matrix.shape[1]):
        names = columns_of(matrix, graph.feature_columns).tables[0].names
        table = TableSchema(matrix.shape[1], names)
        schema = FeatureSchema([table], directed=graph.directed, weighted=graph.weighted)
    return asdict(schema)


def _was_trained_on(earlier: Earlier, graph: Graph) -> bool:
    """Whether a GNN run's fingerprint is that of `graph`, with the split that it has."""
    if earlier.keys.get("task") == "link":
        try:
            trained_on = earlier_hold_out(graph, earlier.keys).trained_on
        except UserError:  # its file of test edges is gone
            return False
        edges = {name: getattr(trained_on, name) for name in ("offsets", "neighbors", "weights")}
        graph = replace(graph, **edges)
    return earlier.fingerprint.removesuffix("-normalized") in _fingerprints(earlier, graph)


def _fingerprints(earlier: Earlier, graph: Graph) -> Iterator[str]:
    """A graph from Python or from a partition folder may have been normalised already."""
    labels = graph.labels.values if graph.labels else None
    by_parts = earlier.keys["trainer"] == "full_graph" or earlier.keys["layout"] == "distributed"
    for normalize in dict.fromkeys([bool(earlier.keys["normalize_features"]), False]):
        matrix = _normalized(graph.feature_matrix) if normalize else graph.feature_matrix
        if by_parts:
            codes = graph.feature_columns.codes if graph.feature_columns else None
            yield earlier_fingerprint(graph, matrix, labels, roles_of(graph), codes)
            yield earlier_fingerprint(graph, matrix, labels, roles_of(graph))
            continue
        split = with_labelled_split(graph).split if graph.labels else None
        parts = vars(split).values() if split else ()
        yield earlier_fingerprint(graph, matrix, labels, *parts)
        if content := earlier.schema:
            schema = FeatureSchema.parse(
                {k: v for k, v in content.items() if k != "scaling"}, earlier.path
            )
            yield earlier_fingerprint(
                graph, _encoded(earlier, schema, graph, matrix), labels, *parts
            )


def _encoded(earlier: Earlier, schema: FeatureSchema, graph: Graph, matrix: Matrix) -> Matrix:
    into = np.bincount(graph.neighbors, minlength=graph.num_nodes)
    degrees = np.column_stack([into, graph.outdegree()])
    vectors = None
    if schema.vectors:
        vectors = np.load(earlier.path / VECTORS_FILE).take(graph.nodes, axis=0, mode="clip")
    columns = graph.feature_columns
    if columns:
        columns = replace(
            columns, tables=tuple(replace(t, normalized=False) for t in columns.tables)
        )
    schema = replace(schema, tables=[replace(table, normalize=False) for table in schema.tables])
    return encode(schema, NodeInputs(graph.num_nodes, matrix, columns, degrees, vectors))


def _normalized(matrix: Matrix) -> Matrix:
    """Sparse rows were summed as dense ones, which rounds otherwise."""
    if not is_sparse(matrix) or np.prod(matrix.shape) > 1 << 31:
        return row_normalized(matrix)
    runs = row_runs(matrix.shape[0], 4 * matrix.shape[1])
    return stack_rows([type(matrix)(row_normalized(matrix[run].toarray())) for run in runs])


def _earlier_splits(graph: Graph) -> Iterator[Split | None]:
    """Shares were drawn by position. A split in a table of features was not always used."""
    drawn = graph.spec.get("split")
    if not drawn and (graph.split or graph.labels is None):
        yield graph.split
    rows = graph.nodes if graph.labels is None else graph.labels.labelled_rows().astype(np.int32)
    shares = drawn["shares"] if drawn else DEFAULT_SHARES
    ends = np.maximum(np.rint(np.cumsum(shares) * len(rows)).astype(int), 1)
    yield Split(*map(np.sort, np.split(np.random.default_rng(0).permutation(rows), ends)[:3]))
    yield None


def _input_width(earlier: Earlier) -> int:
    """A run that has no checkpoint has no model yet, and any width suits it."""
    files = [*earlier.path.glob("model/sizes"), *earlier.path.glob("checkpoint/step-*/sizes")]
    return int(TensorFile(files[0]).read()[0]) if files else 0
