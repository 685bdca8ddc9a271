"""Evens out parts by moving the nodes whose move cuts the fewest edges."""

import math

import numpy as np
import scipy.sparse

# No part holds more than this times the mean, rounded up, of nodes or of training nodes.
TOLERANCE = 1.03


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
