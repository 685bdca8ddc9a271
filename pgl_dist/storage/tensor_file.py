"""Paddle's binary tensor format, read and written in pieces and without importing Paddle.

A file is 16 zero bytes (two versions and a count of LoD levels), the int32 size of a protobuf
TensorDesc, that message (field 1 the type, field 2 each dimension), and the values in C order.
"""

import math
import struct
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.storage.chunks import Columns, RowArray, as_run, chunks
from pgl_dist.storage.piece_file import PieceFile, joined_crc

_TYPES = {0: "bool", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64", 20: "uint8"}
_CODES = {name: code for code, name in _TYPES.items()}
_PREFIX = struct.Struct("<16xi")


def tensor_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    message = bytes([8, _CODES[dtype.name]]) + b"".join(b"\x10" + _varint(size) for size in shape)
    return _PREFIX.pack(len(message)) + message


def write_tensor(path: Path, array: RowArray) -> int:
    """Writes any view without copying it whole. Returns its CRC-32. The caller syncs the file."""
    file = _begin(path, array)
    for chunk in chunks(array):
        file.write(np.asarray(chunk, array.dtype))
    return joined_crc(file.written)


def write_tensors(
    folder: Path, tensors: Mapping[str, RowArray], threads: int = 1
) -> Iterator[tuple[str, int]]:
    """As `write_tensor`, for a file of each name. Yields each name and CRC-32 as it is done."""
    by_source: dict[int, dict[str, Columns]] = {}
    for name, array in tensors.items():
        if isinstance(array, Columns):
            by_source.setdefault(id(array.source), {})[name] = array
        else:
            yield name, write_tensor(folder / name, array)
    for blocks in by_source.values():
        files = [_begin(folder / name, block) for name, block in blocks.items()]
        _write_blocks(files, list(blocks.values()), threads)
        yield from zip(blocks, (joined_crc(file.written) for file in files), strict=True)


def _begin(path: Path, array: RowArray) -> PieceFile:
    path.unlink(missing_ok=True)
    file = PieceFile(path)
    file.write(tensor_header(array.dtype, array.shape or (1,)))
    return file


def _write_blocks(files: list[PieceFile], blocks: list[Columns], threads: int) -> None:
    with ThreadPoolExecutor(threads) as pool:
        for rows in chunks(blocks[0].source):
            pieces = [rows[:, block.place] for block in blocks]
            list((pool.map if threads > 1 else map)(PieceFile.write, files, pieces))


class TensorFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                message = file.read(_PREFIX.unpack(file.read(_PREFIX.size))[0])
                self._offset = file.tell()
            numbers = list(_varints(message))
            self.dtype, self.shape = np.dtype(_TYPES[numbers[1]]), tuple(numbers[3::2])
            whole = (
                path.stat().st_size == self._offset + math.prod(self.shape) * self.dtype.itemsize
            )
        except (OSError, struct.error, LookupError, ValueError):
            whole = False
        if not whole:
            raise UserError(f"{path} is missing or is not a whole tensor. Restore it from a copy.")

    def read(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """A pass over a map would leave the whole file resident, so runs of rows are read."""
        rows = as_run(rows)
        if not isinstance(rows, slice):
            return np.asarray(self._mapped[rows])
        start, stop, _ = rows.indices(self.shape[0])
        width = math.prod(self.shape[1:])
        offset = self._offset + start * width * self.dtype.itemsize
        values = np.fromfile(self.path, self.dtype, (stop - start) * width, offset=offset)
        return values.reshape(stop - start, *self.shape[1:])

    @cached_property
    def _mapped(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, self.dtype, "r", self._offset, self.shape))

    def require_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            raise UserError(f"{self.path} has the shape {self.shape}, not {shape}.")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _varints(message: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in message:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number
            number = shift = 0
