"""NumPy arrays as Arrow arrays and back, without copies.

pyarrow's own conversions import pandas where it is installed, which costs more time and memory
than loading a small graph does. So does pyarrow.compute, which Python stands in for on few values.
"""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

FEW = 50_000  # Python goes through so many texts sooner than pyarrow.compute is imported


def from_numbers(values: np.ndarray) -> pa.Array:
    values = np.ascontiguousarray(values)
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def to_numbers(array: pa.Array) -> np.ndarray:
    """Of signed integers. A null becomes -1."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    dtype = np.dtype(f"int{array.type.bit_width}")
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data, dtype, span.stop)[span]
    if array.null_count:
        valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span]
        return np.where(valid, values, dtype.type(-1))
    return values


def to_flags(array: pa.Array) -> np.ndarray:
    """Of booleans. A null becomes False."""
    return to_numbers(array.cast(pa.int8())) > 0


def from_utf8(offsets: np.ndarray, data: np.ndarray | bytes) -> pa.Array:
    """Text i is `data[offsets[i]:offsets[i + 1]]`. Offsets are int64."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def to_utf8(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, data = as_type(array, pa.large_string()).buffers()
    ends = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    return ends - ends[0], np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]


def from_texts(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    return from_utf8(np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded))


def as_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """A cast imports pyarrow.compute even if it has nothing to do."""
    return array if array.type == kind else array.cast(kind)


def matches(array: pa.Array, pattern: str) -> np.ndarray:
    """Whether each value, as text, is all of `pattern`. Its classes, as `\\d`, are ASCII."""
    texts = as_type(array, pa.large_string())
    if len(texts) <= FEW and not texts.null_count:
        fullmatch = re.compile(pattern, re.ASCII).fullmatch
        return np.array([fullmatch(text) is not None for text in texts.to_pylist()], bool)
    import pyarrow.compute as pc

    return to_flags(pc.match_substring_regex(texts, f"^({pattern})$"))


def held_values(column: pa.Array) -> pa.Array:
    """A dictionary's distinct values, or any other column as it is."""
    return column.dictionary if pa.types.is_dictionary(column.type) else column


def decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
