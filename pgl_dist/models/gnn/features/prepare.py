"""Gives a trainer its input features, alike for any layout and any number of ranks."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.devices.memory import require_memory
from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.features import Matrix, dense, is_sparse
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.features.encode import encode
from pgl_dist.models.gnn.features.exchange import send_rows
from pgl_dist.models.gnn.features.fit import fit_schema
from pgl_dist.models.gnn.features.schema import FeatureSchema, NodeInputs
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.partition.part import Part, roles_of

log = logging.getLogger(__name__)

# The sample that a schema is fitted on has about this many values, within these numbers of rows.
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 22, 2_000, 200_000


@dataclass
class FeatureSupply:
    """Passes a stored schema and input vectors to a trainer, and the fitted schema back."""

    schema: FeatureSchema | None = None  # one that an earlier start settled, or else the fitted one
    # Vectors for some rows of a graph that has no features. All ranks call it together, with the
    # whole graph if they hold it.
    vectors: Callable[[Graph | None, np.ndarray], np.ndarray] | None = None


def encoded_graph(graph: Graph, config: GnnKeys, supply: FeatureSupply) -> Graph:
    """With the model's input in place of its features."""

    def degrees() -> np.ndarray:
        out = graph.outdegree()
        into = np.bincount(graph.neighbors, minlength=len(out)) if graph.directed else out
        return np.column_stack([into, out])

    inputs = NodeInputs(graph.num_nodes, graph.feature_matrix, graph.feature_columns)
    share = _RankNodes(inputs, graph.nodes, roles_of(graph), graph, degrees, Group("cpu"))
    return replace(
        graph, feature_matrix=_encoded(share, config, graph, supply), feature_columns=None
    )


def part_inputs(
    part: Part, config: GnnKeys, group: Group, given: Graph | None, supply: FeatureSupply
) -> Matrix:
    """The model's input for the part's own nodes. Every rank calls it.

    `given` is what `load_part` was given, which may lack the dataset's held-out edges.
    """
    own = part.rows[: part.size]

    def degrees() -> np.ndarray:
        into = np.diff(part.offsets)
        if not part.directed:
            return np.column_stack([into, into])
        out = np.zeros(part.num_nodes, np.int32)
        out[part.rows] = np.bincount(part.neighbors, minlength=len(part.rows))
        group.wait()
        group.all_reduce(out)
        return np.column_stack([into, out[own]])

    inputs = NodeInputs(part.size, part.features, part.feature_columns)
    share = _RankNodes(inputs, own, part.roles[: part.size], part, degrees, group)
    return _encoded(share, config, given, supply)


@dataclass(frozen=True)
class _RankNodes:
    """The nodes that one rank holds. The ranks of `group` together hold each node once."""

    inputs: NodeInputs
    rows: np.ndarray
    roles: np.ndarray
    graph: Graph | Part
    degrees: Callable[[], np.ndarray]
    group: Group


def _encoded(
    share: _RankNodes, config: GnnKeys, whole: Graph | None, supply: FeatureSupply
) -> Matrix:
    inputs = share.inputs
    schema, bare = supply.schema, inputs.matrix is None
    if schema.vectors if schema else bare:
        if supply.vectors is None:
            raise UserError("A GNN needs node features, and this graph has none. Set features=.")
        inputs = replace(inputs, vectors=supply.vectors(whole, share.rows))
    if schema.degrees if schema else bare or config.degree_features:
        inputs = replace(inputs, degrees=share.degrees())
    if schema is None:
        sample = _sample(replace(share, inputs=inputs))
        directed, weighted = share.graph.directed, share.graph.weights is not None
        named = bool(config.category_columns) or isinstance(config.feature_columns, list)
        categories = config.encode_categories or named
        schema = fit_schema(sample, config.scale_features, 1 + directed, categories)
        schema = supply.schema = replace(schema, directed=directed, weighted=weighted)
    if not schema.width:
        raise UserError(
            "No column of the features is of use. Columns of text need encode_categories=true. "
            "Otherwise remove features=, or give others."
        )
    matrix = encode(schema, inputs)
    # Whether the first layer is sparse decides what the ranks exchange, so they must agree.
    if any(share.group.gather_json(is_sparse(matrix))) and not is_sparse(matrix):
        from scipy import sparse

        matrix = sparse.csr_matrix(matrix)
    if is_sparse(matrix) and (cause := _needs_dense_rows(config)):
        needs = {"dense features": 4 * matrix.shape[0] * matrix.shape[1]}
        require_memory(needs, f"They stay sparse without {cause}.")
        log.info("The sparse features are made dense, for %s.", cause)
        matrix = dense(matrix)
    return matrix


def _needs_dense_rows(config: GnnKeys) -> str | None:
    causes = {
        "a model of your own": not config.built_in,
        "preprocess": config.preprocess,
        "cache": getattr(config, "cache", None) is not None,
        "data_device": getattr(config, "data_device", "cpu") != "cpu",
    }
    return next((name for name, applies in causes.items() if applies), None)


def _sample(share: _RankNodes) -> NodeInputs:
    """The same training nodes on every rank, however the graph was cut, ordered by row.

    A type with no training nodes is fitted on its nodes outside the split. So is a whole graph
    that has no split.
    """
    inputs, group, columns = share.inputs, share.group, share.inputs.columns
    kinds, table_of = 1, np.zeros(inputs.count, np.int32)
    if columns and columns.tables[0].node_type:
        kinds, table_of = len(columns.tables), columns.codes[:, -1]

    def count(chosen: np.ndarray) -> np.ndarray:
        own = np.bincount(table_of[chosen], minlength=kinds).tolist()
        return np.asarray(np.sum(group.gather_json(own), axis=0))

    trains = share.roles == 0
    usable = np.where(count(trains)[table_of] > 0, trains, share.roles < 0)
    matrix = inputs.matrix
    width = 1 if matrix is None or is_sparse(matrix) else max(matrix.shape[1], 1)
    wanted = np.clip(_SAMPLE_VALUES // width, _FEWEST_ROWS, _MOST_ROWS)
    draws = share.rows * ((5**0.5 - 1) / 2) % 1  # spread evenly over [0, 1), by the row alone
    places = np.flatnonzero(usable & (draws * count(usable)[table_of] < wanted))

    copies, counts = np.tile(places, group.size), np.full(group.size, len(places))
    order = np.argsort(all_to_all(group, share.rows[copies], counts))

    def gathered(values: Matrix | None) -> Matrix | None:
        if values is None or not values.shape[1]:
            return None if values is None else np.empty((len(order), 0), values.dtype)
        return send_rows(group, values[copies], counts)[order]

    return NodeInputs(
        len(order),
        gathered(matrix),
        columns and replace(columns, codes=np.asarray(gathered(columns.codes))),
        gathered(inputs.degrees),
        gathered(inputs.vectors),
    )
