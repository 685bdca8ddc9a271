"""Gives a trainer its input features, alike for any layout and any number of ranks."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.devices.memory import require_memory
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.features import Matrix, dense, is_sparse
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.models.gnn.features.fit import fit_schema, training_sample
from pgl_dist.models.gnn.features.schema import (
    SCHEMA_FILE,
    SCHEMA_FORMAT,
    FeatureSchema,
    NodeInputs,
    encode,
)
from pgl_dist.models.gnn.features.vectors import VECTORS_FILE, carried_vectors
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder, read_whole
from pgl_dist.partition.part import Part, roles_of
from pgl_dist.partition.split import load_with_split
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.run import Run, load_run
from pgl_dist.storage.array_files import map_array
from pgl_dist.storage.atomic import replacing
from pgl_dist.storage.versions import read_versioned
from pgl_dist.training.side_job import train_alone

log = logging.getLogger(__name__)


class JobFeatures:
    """Fits a schema or takes a stored one, and makes vectors for a graph that has no features.

    Every rank calls its methods, but for `save`.
    """

    def __init__(self, config: GnnKeys, group: Group, folder: RunFolder | None = None) -> None:
        self._config, self._group, self._folder = config, group, folder
        self._parts = config.dataset if is_partition_folder(config.dataset) else None
        self._made: np.ndarray | None = None  # all nodes' vectors, on rank 0
        self._own_vectors: np.ndarray | None = None
        self._earlier: Run | None = None  # the run whose weights start this one
        self._last: Matrix | None = None
        self.schema: FeatureSchema | None = None
        self._resumed = bool(config.resume and folder and (folder.path / SCHEMA_FILE).exists())
        if folder and self._resumed:
            content = read_versioned(folder.path / SCHEMA_FILE, SCHEMA_FORMAT)
            self.schema = FeatureSchema.parse(content, folder.path)
        elif config.init_from:
            run = load_run(config.init_from)
            if stored := run.document(SCHEMA_FILE):  # a run that is no GNN is refused later
                self._earlier, self.schema = run, FeatureSchema.parse(stored, run.path)
                _refuse_other_encoding(config, run, self.schema)
                log.info("The features are encoded as in %s, whose weights expect that.", run.path)

    def encoded_graph(self, graph: Graph) -> Graph:
        """With the model's input in place of its features."""
        inputs = NodeInputs(graph.num_nodes, graph.feature_matrix, graph.feature_columns)
        inputs = self._with_vectors(inputs, graph, graph.nodes)
        if self._takes_degrees(inputs):
            out = graph.outdegree()
            into = np.bincount(graph.neighbors, minlength=len(out)) if graph.directed else out
            inputs = replace(inputs, degrees=np.column_stack([into, out]))
        matrix = self._encode(inputs, graph, graph.nodes, roles_of(graph), Group("cpu"))
        return replace(graph, feature_matrix=matrix, feature_columns=None)

    def part_inputs(self, part: Part, given: Graph | None, last_role: int | None = None) -> Matrix:
        """The model's input for the part's own nodes.

        `given` is what `load_part` was given, which may lack the dataset's held-out edges. With
        `last_role`, degrees count only the nodes of the split's parts up to that one.
        """
        if self._last is not None and self.schema and not self.schema.degrees:
            return self._last
        own = part.rows[: part.size]
        inputs = NodeInputs(part.size, part.features, part.feature_columns)
        inputs = self._with_vectors(inputs, given, own)
        if self._takes_degrees(inputs):
            inputs = replace(inputs, degrees=_degrees(part, last_role, self._group))
        self._last = self._encode(inputs, part, own, part.roles[: part.size], self._group)
        return self._last

    def save(self) -> None:
        assert self._folder and self.schema
        if self._made is not None:
            with replacing(self._folder.path / VECTORS_FILE) as draft, draft.open("wb") as file:
                np.save(file, self._made)
            self._made = None
        self.schema.write(self._folder.path)

    def _takes_degrees(self, inputs: NodeInputs) -> bool:
        if self.schema:
            return bool(self.schema.degrees)
        return inputs.matrix is None or self._config.degree_features

    def _encode(
        self,
        inputs: NodeInputs,
        graph: Graph | Part,
        rows: np.ndarray,
        roles: np.ndarray,
        group: Group,
    ) -> Matrix:
        """The ranks of `group` together hold each node once."""
        config = self._config
        if self.schema is None:
            sample = training_sample(inputs, rows, roles, group)
            if self._parts and PartitionFolder.open(self._parts).normalized:
                config = config.changed(normalize_features=True)
            self.schema = fit_schema(sample, config, graph.directed, graph.weights is not None)
        if not self.schema.width:
            raise UserError(
                "No column of the features is of use: each holds names, is blank, or needs "
                "encode_categories=true. Remove features=, or give others."
            )
        matrix = encode(self.schema, inputs)
        # Whether the first layer is sparse decides what the ranks exchange, so they must agree.
        if any(group.gather_json(is_sparse(matrix))) and not is_sparse(matrix):
            from scipy import sparse

            matrix = sparse.csr_matrix(matrix)
        if is_sparse(matrix) and (cause := _needs_dense_rows(config)):
            needs = {"dense features": 4 * matrix.shape[0] * matrix.shape[1]}
            require_memory(needs, f"They stay sparse without {cause}.")
            log.info("The sparse features are made dense, for %s.", cause)
            matrix = dense(matrix)
        return matrix

    def _with_vectors(
        self, inputs: NodeInputs, graph: Graph | None, rows: np.ndarray
    ) -> NodeInputs:
        needed = self.schema.vectors if self.schema else inputs.matrix is None
        if needed and self._own_vectors is None:
            self._own_vectors = self._vectors(graph, rows)
        return replace(inputs, vectors=self._own_vectors)

    def _vectors(self, graph: Graph | None, rows: np.ndarray) -> np.ndarray:
        folder = self._folder
        assert folder
        if self._resumed:  # a graph that has grown is refused later, by its fingerprint
            return map_array(folder.path / VECTORS_FILE, None).take(rows, axis=0, mode="clip")
        with ExitStack() as stack:

            def make() -> str:
                scratch = stack.enter_context(folder.scratch())
                self._made = self._make(graph or self._whole_graph(), scratch)
                np.save(scratch / VECTORS_FILE, self._made)
                return str(scratch / VECTORS_FILE)

            own = map_array(Path(self._group.on_first(make)), None)[rows]
            self._group.wait()
        return own

    def _make(self, graph: Graph, scratch: Path) -> np.ndarray:
        if self._earlier:
            old_rows = self._earlier.ids.rows_of(graph.ids.values)
            vectors = map_array(self._earlier.file(VECTORS_FILE), None)
            return carried_vectors(vectors, old_rows.take, graph, graph.nodes)
        log.info("The graph has no features, so the model takes degrees and `fast` vectors.")
        edges = Graph(graph.ids, graph.offsets, graph.neighbors, graph.weights, graph.directed)
        if graph.split and getattr(self._config, "inductive", False):
            edges = _subgraph(edges, graph.split.train)
        keys = {"seed": self._config.seed, "threads": self._config.threads or default_threads()}
        vectors = np.array(train_alone("fast", keys, edges, scratch).embeddings)
        vectors /= vectors.std() or 1  # to the size of the scaled degrees beside them
        places = edges.ids.rows_of(graph.ids.values)
        return carried_vectors(vectors, places.take, graph, graph.nodes)

    def _whole_graph(self) -> Graph:
        return read_whole(self._parts) if self._parts else load_with_split(self._config)


def _refuse_other_encoding(config: GnnKeys, run: Run, schema: FeatureSchema) -> None:
    normalizes = any(table.normalize for table in schema.tables)
    agrees = {
        "scale_features": config.scale_features in ("auto", run.config.scale_features),
        "normalize_features": config.normalize_features in (None, normalizes),
        "degree_features": bool(schema.degrees) or not config.degree_features,
    }
    if others := [name for name, same in agrees.items() if not same]:
        raise UserError(
            f"The weights of init_from={run.path} expect features that are encoded as its own "
            f"were. Leave {' and '.join(others)} as in that run."
        )


def _degrees(part: Part, last_role: int | None, group: Group) -> np.ndarray:
    """[size, 2]: the arcs into and out of each own node."""
    into, sources = np.diff(part.offsets), part.neighbors
    if last_role is not None:
        inside = (part.roles >= 0) & (part.roles <= last_role)
        destinations = np.repeat(np.arange(part.size, dtype=np.int32), into)
        kept = inside[sources] & inside[destinations]
        into, sources = np.bincount(destinations[kept], minlength=part.size), sources[kept]
    if not part.directed:
        return np.column_stack([into, into])
    out = np.zeros(part.num_nodes, np.int32)
    out[part.rows] = np.bincount(sources, minlength=len(part.rows))
    group.wait()
    group.all_reduce(out)
    return np.column_stack([into, out[part.rows[: part.size]]])


def _subgraph(graph: Graph, rows: np.ndarray) -> Graph:
    places = np.full(graph.num_nodes, -1, np.int32)
    places[rows] = np.arange(len(rows))
    sources, targets = np.repeat(places, graph.outdegree()), places[graph.neighbors]
    kept = (sources >= 0) & (targets >= 0)
    weights = None if graph.weights is None else graph.weights[kept]
    # Both arcs of an undirected edge are here already.
    arcs = build_graph(graph.ids.take(rows), sources[kept], targets[kept], weights, directed=True)
    return replace(arcs, directed=graph.directed)


def _needs_dense_rows(config: GnnKeys) -> str | None:
    causes = {
        "a model of your own": not config.built_in,
        "preprocess": config.preprocess,
        "cache": getattr(config, "cache", None) is not None,
        "data_device": getattr(config, "data_device", "cpu") != "cpu",
    }
    return next((name for name, applies in causes.items() if applies), None)
