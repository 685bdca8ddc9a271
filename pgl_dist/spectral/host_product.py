"""The products of smoothing on the CPU, one strip of columns at a time."""

import logging
from typing import Protocol

import numpy as np

from pgl_dist.spectral.dense import aligned_empty, take_rows
from pgl_dist.spectral.locality import ReadRows, Renumbering, renumbering
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.storage.spool import SpillFailed

log = logging.getLogger(__name__)


class Product(Protocol):
    """Multiplies strips that are in the host's memory by a square matrix."""

    def renumber(self, read: ReadRows) -> None:
        """May make later products faster. `read` gives rows that are alike for linked nodes."""

    def multiply(self, strip: np.ndarray, first_column: int, times: int, lazy: bool) -> None:
        """In place, as `Shard.multiply` says."""


class HostProduct:
    """Needs one spare strip."""

    def __init__(self, matrix: SparseMatrix, threads: int) -> None:
        self._matrix, self._threads = matrix, threads
        self._spare = np.empty(0)
        self._order: Renumbering | None = None
        self._calls: dict[int, int] = {}  # by a strip's first column

    def renumber(self, read: ReadRows) -> None:
        """The sums stay the same to the last bit."""
        order = renumbering(self._matrix, read, self._threads)
        if not order:
            return
        try:
            self._matrix = self._matrix.renumbered(order.old_rows, order.new_rows, self._threads)
            self._order = order
        except SpillFailed as error:
            log.warning("Smoothing is slower, since the graph cannot be copied: %s.", error)

    def multiply(self, strip: np.ndarray, first_column: int, times: int, lazy: bool) -> None:
        order, threads = self._order, self._threads
        call = self._calls[first_column] = self._calls.get(first_column, -1) + 1
        if len(self._spare) < strip.size:
            self._spare = aligned_empty(1, strip.size, strip.dtype)[0]
        source, target = strip, self._spare[: strip.size].reshape(strip.shape)
        if order:
            take_rows(source, order.old_rows, target, threads)
            source, target = target, source
        for left in reversed(range(times)):
            factor, add = (0.5, source) if lazy and not left else (1.0, None)
            self._matrix.multiply(
                source,
                threads,
                out=target,
                factor=factor,
                add=add,
                add_factor=0.5,
                rounding=(call << 32 | left, first_column),
            )
            source, target = target, source
        if order:
            take_rows(source, order.new_rows, target, threads)
            source = target
        if source is not strip:
            strip[:] = source
