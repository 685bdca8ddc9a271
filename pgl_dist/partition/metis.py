"""METIS parts, evened out by moving the nodes whose move cuts the fewest edges."""

import math
import multiprocessing
import signal
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

import numpy as np
import pymetis
import scipy.sparse

from pgl_dist.distributed.lifeline import end_with_parent
from pgl_dist.errors import JobError
from pgl_dist.graph.graph import Graph

_OBJECTIVES = {"cut": 0, "volume": 1}
# With fewer nodes a part than this, METIS bisects empty graphs and complains on standard output.
_FEWEST = 16
_QUICK_ARCS = 200_000  # METIS cuts fewer than these within about a second
# No part holds more than this times the mean, rounded up, of nodes or of training nodes.
TOLERANCE = 1.03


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
    links: scipy.sparse.csr_matrix, amounts: np.ndarray, parts: int, objective: str, seed: int
) -> np.ndarray:
    """The part of each row, aiming at equal sums of `amounts`. Follow this with `rebalance`.

    pymetis balances one number a node. Given more, it silently reads the first of the flat array.
    """
    nodes = len(amounts)
    if not links.nnz or nodes < _FEWEST * parts:
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)
        return (np.argsort(order) * parts // nodes).astype(np.int32)
    cut = partial(_cut, links, amounts, parts, objective, seed)
    return cut() if links.nnz < _QUICK_ARCS else _in_child_process(cut)


def _cut(
    links: scipy.sparse.csr_matrix, amounts: np.ndarray, parts: int, objective: str, seed: int
) -> np.ndarray:
    _, owners = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64)),
        vweights=amounts,
        recursive=False,  # only the k-way method knows the volume
        options=pymetis.Options(objtype=_OBJECTIVES[objective], seed=seed),
    )
    return np.array(owners, np.int32)


def _in_child_process(cut: Callable[[], np.ndarray]) -> np.ndarray:
    """METIS holds Python's lock and answers no Ctrl-C. A forked child shares the graph's memory."""
    if multiprocessing.current_process().daemon:  # a pool's worker may have no children
        return cut()

    def serve(sender: Connection) -> None:
        end_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
        sender.send(cut())

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=serve, args=[sender])
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        raise JobError(
            f"METIS ended with code {child.exitcode}. If memory ran out, use a larger host, or "
            "partition_method=random."
        ) from None
    finally:
        child.kill()
        child.join()
        receiver.close()


def rebalance(
    links: scipy.sparse.csr_matrix, owners: np.ndarray, training: np.ndarray, parts: int
) -> None:
    """Changes `owners` in place, and leaves no part empty."""
    _level(links, owners, training, training, parts)
    _level(links, owners, np.ones_like(training), ~training, parts)
    fill_empty_parts(owners, training, parts)


def fill_empty_parts(owners: np.ndarray, training: np.ndarray, parts: int) -> None:
    sizes = np.bincount(owners, minlength=parts)
    for part in np.flatnonzero(sizes == 0):
        donor = sizes.argmax()
        members = np.flatnonzero(owners == donor)
        owners[members[training[members].argmin()]] = part
        sizes[donor] -= 1


def _level(
    links: scipy.sparse.csr_matrix,
    owners: np.ndarray,
    counted: np.ndarray,
    movable: np.ndarray,
    parts: int,
) -> None:
    loads = np.bincount(owners[counted], minlength=parts)
    limit = math.ceil(TOLERANCE * loads.sum() / parts)
    while loads.max() > limit:
        full, spare = loads.argmax(), loads.argmin()
        count = min(loads[full] - limit, limit - loads[spare])
        members = np.flatnonzero(movable & (owners == full))
        loss = links[members] @ ((owners == full).astype(np.int32) - (owners == spare))
        owners[members[np.argsort(loss, kind="stable")[:count]]] = spare
        loads[full] -= count
        loads[spare] += count
