"""Features that are mostly zeros, such as bags of words. A model takes them as its input."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pgl_dist._native.gnn import Kernels
from pgl_dist.devices.host import simd_path
from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.models.gnn.neighbor_sum import Arcs, NeighborSum
from pgl_dist.models.gnn.ops.interface import Dropout


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Each value is an arc from its column to its row, so a product is a sum over neighbours."""

    arcs: Arcs
    names: np.ndarray  # int32 [values]: made from the node and the column, to key dropout

    @classmethod
    def of(cls, features: Matrix, nodes: np.ndarray) -> "SparseRows":
        """`nodes` is the graph's row for each row of `features`."""
        columns = features.shape[1]
        matrix = sparse.csr_matrix(features, dtype=np.float32)
        offsets, sources = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        names = np.repeat(nodes.astype(np.int64) * (columns | 1), np.diff(offsets)) + sources
        return cls(Arcs(offsets, sources, matrix.data, columns), names.astype(np.int32))

    @cached_property
    def product(self) -> NeighborSum:
        """Applied to a matrix, it gives these rows times that matrix."""
        return NeighborSum(self.arcs, None, np.ones(self.arcs.num_destinations, np.float32), None)

    def dropped(self, dropout: Dropout) -> "SparseRows":
        given = np.asarray(self.arcs.weights)
        values = np.empty_like(given)
        by_value = dropout._replace(nodes=self.names)
        Kernels(simd_path(), 1).drop_each(given, by_value, values)
        return SparseRows(replace(self.arcs, weights=values), self.names)


def model_input(features: Matrix, nodes: np.ndarray) -> np.ndarray | SparseRows:
    """Rows as they were read, in the form that a model takes."""
    return SparseRows.of(features, nodes) if is_sparse(features) else features
