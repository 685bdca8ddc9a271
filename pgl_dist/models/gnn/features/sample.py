"""The nodes that a schema is fitted on."""

from dataclasses import replace

import numpy as np

from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.models.gnn.features.exchange import send_rows
from pgl_dist.models.gnn.features.schema import NodeInputs

# The sample has about this many values, within these numbers of rows.
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 22, 2_000, 200_000


def training_sample(
    inputs: NodeInputs, rows: np.ndarray, roles: np.ndarray, group: Group
) -> NodeInputs:
    """The same training nodes on every rank, however the graph was cut, ordered by row.

    A type with no training nodes is fitted on its nodes outside the split. So is a whole graph
    that has no split.
    """
    columns = inputs.columns
    kinds, table_of = 1, np.zeros(inputs.count, np.int32)
    if columns and columns.tables[0].node_type:
        kinds, table_of = len(columns.tables), columns.codes[:, -1]

    def count(chosen: np.ndarray) -> np.ndarray:
        own = np.bincount(table_of[chosen], minlength=kinds).tolist()
        return np.asarray(np.sum(group.gather_json(own), axis=0))

    trains = roles == 0
    usable = np.where(count(trains)[table_of] > 0, trains, roles < 0)
    matrix = inputs.matrix
    width = 1 if matrix is None or is_sparse(matrix) else max(matrix.shape[1], 1)
    wanted = np.clip(_SAMPLE_VALUES // width, _FEWEST_ROWS, _MOST_ROWS)
    draws = rows * ((5**0.5 - 1) / 2) % 1  # spread evenly over [0, 1), by the row alone
    places = np.flatnonzero(usable & (draws * count(usable)[table_of] < wanted))

    copies, counts = np.tile(places, group.size), np.full(group.size, len(places))
    order = np.argsort(all_to_all(group, rows[copies], counts))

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
