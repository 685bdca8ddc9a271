"""A job's part in a GNN's features: it keeps their schema, and makes some where there are none."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.data.load import load_dataset
from pgl_dist.devices.host import default_threads
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.features.prepare import FeatureSupply
from pgl_dist.models.gnn.features.schema import FeatureSchema
from pgl_dist.models.gnn.features.vectors import VECTORS_FILE, carried_vectors, stored_vectors
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.partition.whole import read_whole
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.run import load_run
from pgl_dist.storage.atomic import replacing
from pgl_dist.training.side_job import train_alone

log = logging.getLogger(__name__)


class JobFeatures:
    """A job's encoding of features. Make the trainer with `supply`, then `save` to the run."""

    def __init__(self, config: GnnKeys, group: Group, folder: RunFolder) -> None:
        resuming = config.resume and folder.holds_run
        self._stored = folder.stored_keys() if resuming else {}
        self._config, self._group, self._folder = config, group, folder
        self._made: np.ndarray | None = None  # on rank 0
        self._earlier = None  # the run whose weights start this one
        schema = FeatureSchema.read(folder.path) if resuming else None
        self._resumed = schema is not None
        if not self._resumed and config.init_from:
            self._earlier = load_run(config.init_from)
            if schema := FeatureSchema.read(self._earlier.path):
                log.info(
                    "The features are encoded as in %s, with scale_features=%s, since its weights "
                    "expect that.",
                    *(self._earlier.path, schema.scaling),
                )
        self.supply = FeatureSupply(schema, self._vectors)

    def earlier_keys(self) -> dict[str, Any]:
        """Keys that read the data as the run did that this job resumes or starts from."""
        config, keys = (
            self._config,
            self._stored or (self._earlier.config if self._earlier else None),
        )
        if not keys:
            return {}
        kept: dict[str, Any] = {}
        # A run from before that key took no categories, and took masks for features.
        if config.feature_columns is None and keys.get("feature_columns", "numbers") == "numbers":
            kept["feature_columns"] = "numbers"
        if config.weight_unit == "auto":
            kept["weight_unit"] = keys.get("weight_unit", 1.0)
        return kept

    def save(self) -> None:
        """Call it on rank 0."""
        if self._made is not None:
            with replacing(self._folder.path / VECTORS_FILE) as draft, draft.open("wb") as file:
                np.save(file, self._made)
            self._made = None
        if self.supply.schema is not None:
            self.supply.schema.write(self._folder.path)

    def _vectors(self, graph: Graph | None, rows: np.ndarray) -> np.ndarray:
        if self._resumed:  # a graph that has grown is refused later, by its fingerprint
            return stored_vectors(self._folder.path).take(rows, axis=0, mode="clip")
        with ExitStack() as stack:

            def make() -> str:
                # Every host sees the run folder, and the next start sweeps away such names.
                scratch = stack.enter_context(
                    tempfile.TemporaryDirectory(".partial", ".", self._folder.path)
                )
                self._made = self._make(graph or self._whole_graph(), Path(scratch))
                np.save(Path(scratch, VECTORS_FILE), self._made)
                return scratch

            own = stored_vectors(Path(self._group.on_first(make)))[rows]
            self._group.wait()
        return own

    def _make(self, graph: Graph, scratch: Path) -> np.ndarray:
        if self._earlier and self.supply.schema:
            old_rows = self._earlier.ids.rows_of(graph.ids.values)
            vectors = stored_vectors(self._earlier.path)
            return carried_vectors(vectors, old_rows.take, graph, graph.nodes)
        log.info("The graph has no features, so the model takes degrees and `fast` vectors.")
        edges = Graph(graph.ids, graph.offsets, graph.neighbors, graph.weights, graph.directed)
        keys = {"seed": self._config.seed, "threads": self._config.threads or default_threads()}
        vectors = np.array(train_alone("fast", keys, edges, scratch).embeddings)
        vectors /= vectors.std() or 1  # to the size of the scaled degrees beside them
        return np.asarray(vectors)

    def _whole_graph(self) -> Graph:
        dataset = self._config.dataset
        if dataset and is_partition_folder(dataset):
            return read_whole(dataset)
        return load_dataset(self._config)
