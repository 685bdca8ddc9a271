"""A sparse matrix, and its product with a dense one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pgl_dist._native.spectral import Csr
from pgl_dist.devices.host import simd_path
from pgl_dist.spectral.dense import aligned_empty
from pgl_dist.storage.spool import scratch_array

if TYPE_CHECKING:
    from scipy.sparse import spmatrix


def row_lengths(offsets: np.ndarray) -> np.ndarray:
    """float32, in one pass, since every rank does this for all rows."""
    lengths = np.empty(len(offsets) - 1, np.float32)
    np.subtract(offsets[1:], offsets[:-1], out=lengths)
    return lengths


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """diag(row_scales) (S + diagonal I), where S is given in CSR form and need not be square."""

    offsets: np.ndarray  # int64 [rows + 1]
    indices: np.ndarray  # int32 [entries]: the column of each entry
    values: np.ndarray | None  # float32 [entries], or None for ones
    columns: int
    row_scales: np.ndarray | None = None  # float32 [rows], or None for ones
    diagonal: float = 0.0
    first_numbers: np.ndarray | None = None  # int32 [rows], of a renumbered matrix

    @classmethod
    def from_scipy(cls, matrix: "spmatrix") -> "SparseMatrix":
        csr = matrix.tocsr()
        return cls(
            np.asarray(csr.indptr, np.int64),
            np.asarray(csr.indices, np.int32),
            np.asarray(csr.data, np.float32),
            csr.shape[1],
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.columns

    def to_scipy(self) -> "spmatrix":
        from scipy import sparse

        values = np.ones(len(self.indices), np.float32) if self.values is None else self.values
        matrix = sparse.csr_matrix((values, self.indices, self.offsets), self.shape)
        if self.diagonal:
            matrix = matrix + self.diagonal * sparse.identity(self.columns, np.float32)
        return matrix if self.row_scales is None else sparse.diags(self.row_scales) @ matrix

    def transposed(self) -> "SparseMatrix":
        return self.from_scipy(self.to_scipy().T)

    def renumbered(
        self, old_rows: np.ndarray, new_rows: np.ndarray, threads: int
    ) -> "SparseMatrix":
        """The same square matrix, with row and column i moved to `new_rows[i]`.

        A row's entries keep their order, so products give the same sums, rounded alike.
        """
        indices = scratch_array(len(self.indices), np.int32)
        values = None if self.values is None else scratch_array(len(self.values), np.float32)
        offsets = self._checked.renumber(new_rows, indices, values, threads)
        scales = None if self.row_scales is None else self.row_scales[old_rows]
        return SparseMatrix(offsets, indices, values, self.columns, scales, self.diagonal, old_rows)

    def row_means(self) -> "SparseMatrix":
        """With each row scaled to sum to 1, so that a product takes means. Empty rows stay zero."""
        if self.values is None:
            sums = row_lengths(self.offsets)
            sums += np.float32(self.diagonal)
        else:
            plain = replace(self, row_scales=None)
            sums = plain.multiply(np.ones((self.columns, 1), np.float32))[:, 0]
        sums[sums == 0] = 1
        return replace(self, row_scales=np.divide(1, sums, out=sums))

    def multiply(
        self,
        dense: np.ndarray,
        threads: int = 1,
        *,
        out: np.ndarray | None = None,
        factor: float = 1.0,
        add: np.ndarray | None = None,
        add_factor: float = 1.0,
        rounding: tuple[int, int] = (0, 0),
    ) -> np.ndarray:
        """factor * self @ dense + add_factor * add, as float32.

        `out` and `add` may be one array, and either may be some columns of a wider one.

        If `out` is float16, so are the other two, and they have a multiple of 16 columns. Sums are
        then rounded at random, by `rounding`: a key, and the first column's place in its table.
        """
        if out is None:
            out = aligned_empty(self.shape[0], dense.shape[1])
        elif np.may_share_memory(dense, out):
            raise ValueError("a product cannot be written over its own input")
        if dense.dtype != out.dtype or dense.strides[1] != dense.itemsize:
            dense = np.ascontiguousarray(dense, out.dtype)
        target = out
        if out.dtype == np.float16:
            dense, target = dense.view(np.uint16), out.view(np.uint16)
            add = None if add is None else add.view(np.uint16)
        rounding_key, first_column = rounding
        self._checked.multiply(
            dense,
            target,
            self.row_scales,
            self.diagonal,
            factor,
            add,
            add_factor,
            rounding_key,
            first_column,
            self.first_numbers,
            simd_path(),
            threads,
        )
        return out

    @cached_property
    def _checked(self) -> Csr:
        return Csr(self.offsets, self.indices, self.values, self.columns)
