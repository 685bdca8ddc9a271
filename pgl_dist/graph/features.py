"""A graph's features as they were read: a matrix of numbers, and what its columns are."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from pgl_dist.storage.chunks import row_runs

# float32 [nodes, columns], with NaN for a blank: a NumPy array, or a SciPy CSR matrix.
Matrix = Any

# Above this share of values that are not zero, a dense product is as fast as a sparse one.
DENSEST = 0.06
# A matrix with no more values than this is held densely, however many are zero.
MOST_VALUES_MADE_DENSE = 1 << 24
# Programs write the largest float32, 3.4e38, for "no data". No measurement comes near it.
LARGEST_FEATURE = 1e30
DATE = "date"  # the unit of a column of dates, which are held as days since 1970
_CSR_ARRAYS = ("feature_values", "feature_indices", "feature_offsets")
FEATURE_ARRAYS = ("features", *_CSR_ARRAYS, "categories")


@dataclass(frozen=True)
class FeatureTable:
    """What one file gave: `width` columns of the matrix, and its columns of text."""

    width: int
    names: list[str] | None = None  # of the `width` columns, if it had a header
    texts: dict[str, list[str]] = field(default_factory=dict)  # the categories of each column
    node_type: str | None = None  # if there is a table for each type
    listed: bool = False  # rows listed their columns, so `width` is only the highest one seen
    units: dict[str, str] = field(default_factory=dict)  # by column, such as "kg" or DATE
    left_out: list[int] = field(default_factory=list)  # unnamed columns that held the label
    from_run: bool = False  # the columns are a run's vectors
    normalized: bool = False  # each row has been divided by its sum


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """The tables lie side by side, in the matrix and in `codes`.

    A code is a place among its column's categories, -1 for a blank, or one past the last for a
    value too rare to list. With a table for each type, a last column has each node's table.
    """

    tables: tuple[FeatureTable, ...]
    codes: np.ndarray  # int32 [nodes, columns of text]
    digest: str = ""  # of the whole graph's categories, and empty if it has none

    @classmethod
    def of(cls, tables: Sequence[FeatureTable], codes: np.ndarray) -> "FeatureColumns":
        digest = hashlib.sha256(json.dumps([table.texts for table in tables]).encode())
        digest.update(codes.tobytes())
        return cls(tuple(tables), codes, digest.hexdigest() if codes.size else "")

    @classmethod
    def of_numbers(cls, table: FeatureTable, rows: int) -> "FeatureColumns":
        return cls((table,), np.empty((rows, 0), np.int32))

    def take(self, rows: np.ndarray | slice) -> "FeatureColumns":
        return replace(self, codes=self.codes[rows])


def columns_of(matrix: Matrix, columns: FeatureColumns | None) -> FeatureColumns:
    """A bare matrix is one table of unnamed numbers."""
    return columns or FeatureColumns.of_numbers(FeatureTable(matrix.shape[1]), matrix.shape[0])


def is_sparse(matrix: Matrix) -> bool:
    return hasattr(matrix, "indptr")


def dense(matrix: Matrix) -> np.ndarray:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def compact(matrix: Matrix) -> Matrix:
    """A sparse matrix stays so only if it is large and mostly zeros."""
    size = matrix.shape[0] * matrix.shape[1]
    if is_sparse(matrix) and size > MOST_VALUES_MADE_DENSE and matrix.nnz <= DENSEST * size:
        return matrix
    return dense(matrix)


def row_normalized(matrix: Matrix) -> Matrix:
    """Each row over the sum of its absolute values. Blanks stay blank."""
    if is_sparse(matrix):
        sizes = matrix.copy()
        sizes.data = np.nan_to_num(np.abs(sizes.data))
        sums = np.asarray(sizes.sum(axis=1), np.float32).ravel()
        sizes.data = matrix.data / np.repeat(np.where(sums > 0, sums, 1), np.diff(matrix.indptr))
        return sizes
    features = np.empty_like(matrix, np.float32)
    for run in row_runs(len(features), 4 * max(matrix.shape[1], 1)):
        sums = np.nansum(np.abs(matrix[run]), axis=1, keepdims=True)
        np.divide(matrix[run], np.where(sums > 0, sums, 1), out=features[run])
    return features


def stack_rows(pieces: Sequence[Matrix]) -> Matrix:
    if not any(map(is_sparse, pieces)):
        return np.concatenate(pieces)
    from scipy import sparse

    return sparse.vstack(list(map(sparse.csr_matrix, pieces)), "csr")


def feature_arrays(matrix: Matrix | None, columns: FeatureColumns | None) -> dict[str, np.ndarray]:
    """What a store or a part keeps as .npy files."""
    arrays = {"categories": columns.codes} if columns and columns.codes.shape[1] else {}
    if matrix is not None and is_sparse(matrix):
        parts = (matrix.data, matrix.indices, matrix.indptr)
        return arrays | dict(zip(_CSR_ARRAYS, parts, strict=True))
    return arrays if matrix is None else arrays | {"features": matrix}


def feature_facts(matrix: Matrix | None, columns: FeatureColumns | None) -> dict[str, Any] | None:
    """What a store or a partition folder keeps as JSON."""
    if matrix is None:
        return None
    tables = columns and [asdict(table) for table in columns.tables]
    return {"width": matrix.shape[1], "tables": tables, "digest": columns and columns.digest}


def stored_features(
    arrays: Mapping[str, np.ndarray], facts: Mapping[str, Any] | None
) -> tuple[Matrix | None, FeatureColumns | None]:
    """From what `feature_arrays` and `feature_facts` gave. No array is copied."""
    matrix: Matrix = arrays.get("features")
    if facts and _CSR_ARRAYS[0] in arrays:
        from scipy import sparse

        parts = tuple(arrays[name] for name in _CSR_ARRAYS)
        matrix = sparse.csr_matrix(parts, shape=(len(parts[2]) - 1, facts["width"]))
    if not facts or not facts["tables"]:
        return matrix, None
    codes = arrays.get("categories", np.empty((matrix.shape[0], 0), np.int32))
    tables = tuple(FeatureTable(**table) for table in facts["tables"])
    return matrix, FeatureColumns(tables, codes, facts["digest"])
