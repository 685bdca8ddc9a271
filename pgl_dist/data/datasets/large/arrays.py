"""Reads big arrays a piece at a time, straight into the type that the graph keeps.

The files may hold 64-bit numbers, which would take three times the memory if read whole and cast.
"""

import gzip
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgl_dist.data.damage import reading
from pgl_dist.data.limits import ARRAY_FLOOR, MAX_LINE_BYTES, check_unpacked

PIECE_BYTES = 4 << 20

# Checks a piece and casts it. It raises ValueError with the reason.
Cast = Callable[[np.ndarray], np.ndarray]


def as_features(piece: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = piece.astype(np.float32, copy=False)
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"it holds the feature {piece[~finite][0]}, which is not a finite float32")
    return values


def below(end: int, what: str, dtype: type = np.int32) -> Cast:
    def cast(piece: np.ndarray) -> np.ndarray:
        good = (piece >= 0) & (piece < np.float64(end))
        if piece.dtype.kind == "f":
            good &= piece == np.rint(piece)
        if not good.all():
            raise ValueError(
                f"it holds the {what} {piece[~good][0]}, which is not a whole number from 0 to "
                f"{end - 1:,}"
            )
        return piece.astype(dtype, copy=False)

    return cast


def read_array(path: Path, member: str | None = None, cast: Cast = np.asarray) -> np.ndarray:
    """A .npy file, or a member of a .npz file."""
    form = f"a .npz file with the array `{member}`" if member else "a NumPy array"
    with reading(path, form, MemoryError), ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        if member:
            archive = stack.enter_context(zipfile.ZipFile(file))
            check_unpacked(path, archive.getinfo(f"{member}.npy").file_size, ARRAY_FLOOR)
        source = stack.enter_context(archive.open(f"{member}.npy")) if member else file
        if np.lib.format.read_magic(source) == (1, 0):
            shape, by_column, stored = np.lib.format.read_array_header_1_0(source)
        else:
            shape, by_column, stored = np.lib.format.read_array_header_2_0(source)
        if stored.kind not in "biuf":
            raise ValueError(f"it holds {stored} values, not numbers")
        values = np.empty(shape, cast(np.empty(0, stored)).dtype)
        in_file_order = np.atleast_1d(values.T if by_column else values)
        row_bytes = math.prod(in_file_order.shape[1:]) * stored.itemsize
        step = max(1, PIECE_BYTES // max(1, row_bytes))
        for start in range(0, len(in_file_order), step):
            rows = in_file_order[start : start + step]
            if len(data := source.read(len(rows) * row_bytes)) < len(rows) * row_bytes:
                raise ValueError("it ends early. Fetch it again")
            rows[...] = cast(np.frombuffer(data, stored)).reshape(rows.shape)
        return values


def read_table(
    path: Path, cast: Cast = np.asarray, rows: int | None = None, *, by_column: bool = False
) -> np.ndarray:
    """A gzipped CSV file of numbers with no header. With `rows`, it must have that many.

    `by_column` makes each column contiguous, and needs `rows`.
    """
    with reading(path, "a gzipped table of numbers", MemoryError):
        with gzip.open(path) as file:
            first = file.readline(MAX_LINE_BYTES)
        columns = first.count(b",") + 1
        pieces = map(cast, _table_pieces(path, columns) if first else ())
        empty = cast(np.empty((0, columns)))
        if rows is None:
            return np.concatenate([empty, *pieces])
        values = np.empty((rows, columns), empty.dtype, order="F" if by_column else "C")
        found = 0
        for piece in pieces:
            if found + len(piece) > rows:
                raise ValueError(f"it has more than the {rows:,} rows that the folder declares")
            values[found : found + len(piece)] = piece
            found += len(piece)
        if found < rows:
            raise ValueError(f"it has {found:,} rows, but the folder declares {rows:,}")
        return values


def _table_pieces(path: Path, columns: int) -> Iterator[np.ndarray]:
    from pyarrow import csv

    names = [str(column) for column in range(columns)]
    types = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=[])
    with gzip.open(path) as file:
        # Arrow's streaming reader would read far ahead on threads of its own.
        while text := file.read(PIECE_BYTES) + file.readline(MAX_LINE_BYTES):
            options = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text))
            table = csv.read_csv(pa.BufferReader(text), options, convert_options=types)
            for batch in table.to_batches():
                if len(batch):
                    yield np.column_stack([_floats(column) for column in batch.columns])


def _floats(column: pa.Array) -> np.ndarray:
    return np.frombuffer(column.buffers()[1], np.float64, len(column), column.offset * 8)
