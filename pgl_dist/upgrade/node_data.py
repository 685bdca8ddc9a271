"""How earlier releases read, split and encoded node data."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.config.run import RunKeys
from pgl_dist.data.load import load_dataset
from pgl_dist.data.nodes import layout
from pgl_dist.data.nodes.features import distinct_names
from pgl_dist.data.nodes.files import open_source
from pgl_dist.data.nodes.join import DEFAULT_SHARES
from pgl_dist.data.nodes.labels import asked_labels, chosen_labels
from pgl_dist.data.nodes.splits import mask_columns, part_columns
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import Table
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.features import Matrix, columns_of, is_sparse, row_normalized, stack_rows
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.node_data import Split
from pgl_dist.models.gnn.features.encode import encode
from pgl_dist.models.gnn.features.schema import SCHEMA_FILE, FeatureSchema, NodeInputs, TableSchema
from pgl_dist.models.gnn.features.vectors import VECTORS_FILE
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder
from pgl_dist.partition.part import roles_of
from pgl_dist.partition.split import with_labelled_split
from pgl_dist.partition.whole import read_whole
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.training.trainer import Inputs
from pgl_dist.upgrade.fingerprint import earlier_fingerprint
from pgl_dist.upgrade.hold_outs import earlier_hold_out
from pgl_dist.upgrade.step import Earlier, Step

_GNN_TRAINERS = ("sampled", "unsupervised", "full_graph")
_GROUP = Pattern("(node )?(category|group|community)( id| name)?")  # were taken for labels
_SPLIT_FILE = "split.json"


class NodeDataStep(Step):
    def keys(self, earlier: Earlier, keys: dict[str, Any]) -> None:
        if keys.get("labels"):
            keys["exact_classes"] = True
        if not _is_gnn(earlier):
            keys["normalize_features"] = None
            return
        keys.setdefault("scale_features", "none")
        keys.setdefault("encode_categories", False)
        if keys.get("feature_columns") == "numbers":
            keys["feature_columns"] = None
        if keys.get("features"):
            keys["missing_features"] = "zero"
            keys.update(_earlier_columns(earlier, keys))

    def document(
        self, earlier: Earlier, name: str, content: dict[str, Any] | None
    ) -> dict[str, Any] | None:
        if name != SCHEMA_FILE or not _is_gnn(earlier) or (content and content["format"] > 1):
            return content
        content = content or self._plain_schema(earlier)
        dataset, features = earlier.keys.get("dataset"), earlier.keys.get("features")
        normalize = bool(earlier.keys.get("normalize_features"))
        if dataset and is_partition_folder(dataset):
            normalize |= PartitionFolder.open(dataset).normalized
        from_run = isinstance(features, str) and Path(features, "run.json").exists()
        added = {"normalize": normalize, "from_run": from_run}
        content = {name: value for name, value in content.items() if name != "scaling"}
        return content | {"format": 2, "tables": [table | added for table in content["tables"]]}

    def graph(self, earlier: Earlier, graph: Graph) -> Graph | None:
        if not _is_gnn(earlier):
            return graph
        candidates = (replace(graph, split=split) for split in _earlier_splits(graph))
        return next((one for one in candidates if _was_trained_on(earlier, one)), None)

    def resume(
        self, earlier: Earlier, config: RunKeys, inputs: Inputs, group: Group
    ) -> tuple[RunKeys, Inputs]:
        if not isinstance(config, GnnKeys):
            return config, inputs
        stored = inputs.folder.stored_keys()
        config = config.changed(encode_categories=stored["encode_categories"])
        if config.scale_features == "auto":
            config = config.changed(scale_features=stored["scale_features"])
        path = inputs.folder.path / _SPLIT_FILE
        asked = earlier.keys.get("split") if config.split == str(path) else config.split
        reading = config.changed(split=asked)

        def write_split() -> bool:
            graph = self.graph(earlier, _load(reading, inputs.graph))
            if graph is None:
                raise UserError(
                    "This job cannot resume the stored run: the graph or its node data has "
                    "changed. Put that back, or set output= to a new folder."
                )
            is_cut = config.dataset and is_partition_folder(config.dataset)
            if graph.split is None or is_cut or config.task == "link":
                return False
            write_json(path, {k: list(graph.ids.take(v)) for k, v in vars(graph.split).items()})
            return True

        return config.changed(split=str(path)) if group.on_first(write_split) else config, inputs

    def _plain_schema(self, earlier: Earlier) -> dict[str, Any]:
        """The model of a run without a schema takes the numbers as they are."""
        keys = dict(earlier.keys)
        self.keys(earlier, keys)
        try:
            graph = _load(_data_keys(keys), None)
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
        if content := _stored_schema(earlier):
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


def _earlier_columns(earlier: Earlier, keys: dict[str, Any]) -> dict[str, Any]:
    """Keys that read a table of features as it was read.

    Dates and amounts were categories. Before schemas there were only numbers, masks among them.
    """
    try:
        reading = _data_keys(keys)
        source = Path(str(reading.features))
        if isinstance(reading.features, dict) or (source / "run.json").exists():
            return {}
        table, _ = open_source(source, "features", reading)
        if not (isinstance(table, Table) and table.names):
            return {}
        _, columns = layout.id_and_others(table, reading, "its features", wide=True)
        apart = layout.label_columns(table) + table.named(_GROUP) + part_columns(table)
        if reading.labels == reading.features:
            apart += chosen_labels(table, reading)[1]
        names = distinct_names(table)
        columns = [c for c in columns if c not in apart and names[c] not in asked_labels(reading)]
        if reading.feature_columns:
            columns = [table.column(name, "feature_columns") for name in reading.feature_columns]
    except UserError:  # the data is gone
        return {}
    if earlier.keys.get("feature_columns", "numbers") == "numbers":
        return {"feature_columns": [c + 1 for c in columns if layout.has_values(table, c)]}
    if not reading.feature_columns:
        columns = [column for column in columns if column not in mask_columns(table)]
    schema = _stored_schema(earlier)
    numeric = {name.partition("[")[0] for name in schema["tables"][0]["names"]} if schema else names
    texts = [names[column] for column in columns if names[column].partition("[")[0] not in numeric]
    return {"feature_columns": [c + 1 for c in columns], "category_columns": texts or None}


def _stored_schema(earlier: Earlier) -> dict[str, Any] | None:
    path = earlier.path / SCHEMA_FILE
    return json.loads(path.read_bytes()) if path.exists() else None


def _input_width(earlier: Earlier) -> int:
    """A run that has no checkpoint has no model yet, and any width suits it."""
    files = [*earlier.path.glob("model/sizes"), *earlier.path.glob("checkpoint/step-*/sizes")]
    return int(TensorFile(files[0]).read()[0]) if files else 0


def _data_keys(keys: dict[str, Any]) -> DataKeys:
    return check_keys(
        DataKeys, {k: v for k, v in keys.items() if k in DataKeys.model_fields}, "config"
    )


def _load(keys: DataKeys, given: Graph | None) -> Graph:
    if given is None and keys.dataset and is_partition_folder(keys.dataset):
        return read_whole(keys.dataset)
    return load_dataset(keys, given)


def _is_gnn(earlier: Earlier) -> bool:
    return earlier.keys["trainer"] in _GNN_TRAINERS
