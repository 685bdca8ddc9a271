"""Writes NumPy's formats piece by piece, since numpy.save and savez want whole arrays."""

import zipfile
from collections.abc import Iterable
from typing import IO

import numpy as np
from numpy.typing import DTypeLike


def write_npy(
    file: IO[bytes], dtype: DTypeLike, shape: tuple[int, ...], pieces: Iterable[np.ndarray]
) -> None:
    """`pieces` are the array's rows, in order."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for piece in pieces:
        file.write(np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8).data)


def write_npz_member(
    archive: zipfile.ZipFile,
    name: str,
    dtype: DTypeLike,
    shape: tuple[int, ...],
    pieces: Iterable[np.ndarray],
) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        write_npy(member, dtype, shape, pieces)
