"""A float32 row for each node, as `Rows`: in a host's memory, or with the ranks that own them.

Features that are held as a CSR matrix are read as one.
"""

import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from pgl_dist.distributed.exchange import all_to_all, exchange_counts
from pgl_dist.distributed.group import Group
from pgl_dist.errors import JobError
from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.partition.part import Part
from pgl_dist.storage.chunks import Rows

_MOST_BYTES_IN_MEMORY = 1 << 27


def holds_sparse_rows(source: Rows) -> bool:
    return is_sparse(getattr(source, "array", None))


def held_width(source: Rows) -> int:
    """How many floats a row takes in memory, on average. A sparse one takes fewer than it has."""
    held: Matrix = getattr(source, "array", None)
    return 1 + 4 * held.nnz // max(held.shape[0], 1) if is_sparse(held) else source.shape[1]


def listed(rows: slice | np.ndarray, count: int) -> np.ndarray:
    return np.arange(*rows.indices(count), dtype=np.int32) if isinstance(rows, slice) else rows


class ArrayRows:
    """Over an array, which may be a map of a file that the host's ranks share."""

    def __init__(self, array: Matrix) -> None:
        self.array = array if is_sparse(array) else np.asarray(array)
        self.shape, self.dtype = array.shape, array.dtype

    def read(self, rows: slice | np.ndarray) -> Matrix:
        if is_sparse(self.array) or isinstance(rows, slice):
            return self.array[rows]
        return self.array.take(rows, axis=0)


class HostRows(ArrayRows):
    """Rows that the ranks of one host fill together, in a temporary file that they all map."""

    def __init__(self, rows: int, width: int, group: Group) -> None:
        self._group = group
        if group.size == 1 and 4 * rows * width <= _MOST_BYTES_IN_MEMORY:
            super().__init__(np.empty((rows, width), np.float32))
            return
        # The file is unlinked as soon as it is mapped, so a killed job does not leave it behind.
        with ExitStack() as stack:
            own = _new_file(4 * rows * width, stack) if group.local_rank == 0 else None
            path = group.gather_json(own)[group.rank - group.local_rank]
            super().__init__(np.memmap(path, np.float32, "r+", shape=(rows, width)))
            group.wait()

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.array[rows] = values

    def seal(self) -> None:
        self._group.wait()


def _new_file(size: int, stack: ExitStack) -> str:
    try:
        file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="pgl-dist-"))  # noqa: SIM115
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # or a full disk would be a SIGBUS
            os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        raise JobError(
            f"A layer's output needs {size / 2**20:,.0f} MB in {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with room."
        ) from None
    return file.name


def send_rows(
    group: Group, rows: Matrix, send_counts: np.ndarray, recv_counts: np.ndarray | None = None
) -> Matrix:
    """`all_to_all`, which here takes a CSR matrix too."""
    if not is_sparse(rows):
        return all_to_all(group, rows, send_counts, recv_counts)
    recv_counts = exchange_counts(group, send_counts) if recv_counts is None else recv_counts
    lengths = all_to_all(group, np.diff(rows.indptr).astype(np.int32), send_counts, recv_counts)
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    # A value travels as its bits beside its column, which saves an exchange.
    entries = all_to_all(
        group,
        np.column_stack([rows.indices.astype(np.int32), rows.data.view(np.int32)]),
        np.diff(rows.indptr[np.cumsum(send_counts)], prepend=0),
        np.diff(offsets[np.cumsum(recv_counts)], prepend=0),
    )
    columns, bits = entries.T.copy()
    return type(rows)((bits.view(np.float32), columns, offsets), (len(lengths), rows.shape[1]))


def by_row(part: Part, values: np.ndarray, group: Group) -> np.ndarray:
    """From a number for each own node to one for each row of the graph, on every rank."""
    joined = np.zeros(part.num_nodes, values.dtype)
    joined[part.rows[: part.size]] = values
    group.all_reduce(joined)
    return joined


@dataclass(frozen=True)
class Request:
    """One rank's side of a round in which all ranks ask and answer."""

    group: Group
    places: np.ndarray  # where each answer that comes back belongs among the rows asked for
    asked: np.ndarray  # [ranks]: how many rows this rank asked of each
    owed: np.ndarray  # [ranks]: how many each asked of this one
    columns: np.ndarray  # the own columns to answer for, grouped by who asked

    def answer(self, values: np.ndarray) -> np.ndarray:
        """Takes a value for each of `columns`, and gives one for each of `places`."""
        return all_to_all(self.group, values, self.owed, self.asked)


class Router:
    def __init__(self, part: Part, group: Group) -> None:
        self.group, self._part = group, part
        numbers = np.arange(*part.starts[part.index : part.index + 2], dtype=np.int32)
        self.number_of = by_row(part, numbers, group)

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's owner, and its column there."""
        numbers = self.number_of.take(rows)
        owners = self._part.owners(numbers)
        return owners, (numbers - self._part.starts[owners]).astype(np.int32)

    def ask(self, owners: np.ndarray, columns: np.ndarray, *, own_too: bool) -> Request:
        group = self.group
        places = np.arange(len(owners)) if own_too else np.flatnonzero(owners != group.rank)
        places = places[np.argsort(owners[places].astype(np.int16), kind="stable")]
        asked = np.bincount(owners[places], minlength=group.size)
        owed = exchange_counts(group, asked)
        return Request(group, places, asked, owed, all_to_all(group, columns[places], asked, owed))


class OwnedRows:
    """A row for each node, held by the node's owner. All ranks must read together."""

    def __init__(self, array: Matrix, router: Router) -> None:
        self.array, self._router = array, router
        self.shape, self.dtype = (len(router.number_of), array.shape[1]), array.dtype

    def read(self, rows: slice | np.ndarray) -> Matrix:
        rows = listed(rows, self.shape[0])
        owners, columns = self._router.locate(rows)
        if is_sparse(self.array):
            request = self._router.ask(owners, columns, own_too=True)
            answers = self.array[request.columns]
            answers = send_rows(request.group, answers, request.owed, request.asked)
            return answers[np.argsort(request.places)]
        request = self._router.ask(owners, columns, own_too=False)
        remote = request.answer(self.array.take(request.columns, axis=0))
        columns[request.places] = 0  # so that one gather makes the result, with no second copy
        found = self.array.take(columns, axis=0)
        found[request.places] = remote
        return found

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.array[self._router.locate(rows)[1]] = values

    def seal(self) -> None:
        self._router.group.wait()
