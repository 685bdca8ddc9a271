"""METIS parts, balanced on training nodes as well as on size."""

import numpy as np
import pymetis
import scipy.sparse

from pgl_dist.graph.graph import Graph

_OBJECTIVES = {"cut": 0, "volume": 1}
# With fewer nodes a part than this, METIS bisects empty graphs and complains on standard output.
_FEWEST = 16


def links_of(graph: Graph) -> scipy.sparse.csr_matrix:
    """Who is linked to whom: symmetric, unweighted and without loops, as METIS demands."""
    sources = np.repeat(graph.nodes, graph.outdegree())
    shape = (graph.num_nodes, graph.num_nodes)
    links = scipy.sparse.csr_matrix(
        (sources != graph.neighbors, graph.neighbors.copy(), graph.offsets.copy()), shape
    )
    links.eliminate_zeros()
    return links + links.T if graph.directed else links


def metis_owners(
    links: scipy.sparse.csr_matrix, training: np.ndarray, parts: int, objective: str, seed: int
) -> np.ndarray:
    """The part of each row. METIS only aims at balance, so follow this with `rebalance`."""
    nodes = len(training)
    if not links.nnz or nodes < _FEWEST * parts:
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)
        return (np.argsort(order) * parts // nodes).astype(np.int32)
    amounts = np.ones((nodes, 1), np.int64)
    if _FEWEST * parts <= training.sum() < nodes:
        amounts = np.column_stack([amounts, training])
    _, owners = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64)),
        vweights=amounts.ravel(),
        recursive=False,  # only the k-way method knows the volume
        options=pymetis.Options(objtype=_OBJECTIVES[objective], seed=seed),
    )
    return np.array(owners, np.int32)
