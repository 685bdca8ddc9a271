"""Writes embeddings.npy and nodes.txt. Call these on every rank.

Only ranks on rank 0's host write, since remote storage may lose what several hosts put in one file.
"""

import io
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import replacing
from pgl_dist.storage.checksums import Checksum
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.direct_file import PIECE_BYTES, DirectFile, reserve
from pgl_dist.storage.npy_writer import write_npy
from pgl_dist.storage.piece_file import PieceFile, checksum_of_pieces

Share = tuple[int, np.ndarray]  # a first row, and the whole rows from it on

_LINE_BYTES = 32  # a guess, which only sets how many ids a rank has as text at once


def write_shares(
    path: Path, shape: tuple[int, int], shares: Iterable[Share], group: Group
) -> Checksum:
    header, row_bytes = io.BytesIO(), 4 * shape[1]
    write_npy(header, np.float32, shape, [])

    def write_own(file: PieceFile) -> None:
        for first_row, vectors in shares:
            file.position = header.tell() + row_bytes * first_row
            for piece in _pieces(vectors, file.position):
                if not np.isfinite(piece).all():
                    raise UserError("Some vectors are not finite. Lower learning_rate.")
                file.write(piece)
            saving.done = first_row + len(vectors)

    # Only GPUs make vectors faster than the system's cache takes them.
    on_gpus = group.device == "gpu" and group.on_one_host
    size = header.tell() + row_bytes * shape[0] if on_gpus else None
    with phase("Saving the vectors", shape[0]) as saving:
        return _write_jointly(path, header.getvalue(), write_own, group, size)


def _pieces(vectors: np.ndarray, position: int) -> list[np.ndarray]:
    """They fit the CPU's cache, and are cut where a block of the file ends."""
    values = np.ascontiguousarray(vectors, np.float32).reshape(-1)
    cuts = range(-position % PIECE_BYTES // 4, len(values), PIECE_BYTES // 4)
    return [piece for piece in np.split(values, cuts) if len(piece)]


def write_ids(path: Path, ids: NodeIds, group: Group) -> Checksum:
    writers = group.size if group.on_one_host else 1

    def write_own(file: PieceFile) -> None:
        end = 0
        for run in row_runs(len(ids), _LINE_BYTES, writers):
            text = b""
            if group.rank < writers:
                own = even_slice(run.stop - run.start, group.rank, writers)
                text = b"".join(ids.lines(run.start + own.start, run.start + own.stop))
            sizes = group.gather_json(len(text))
            file.position = end + sum(sizes[: group.rank])
            end += sum(sizes)
            if text:
                file.write(text)

    return _write_jointly(path, b"", write_own, group)


def _write_jointly(
    path: Path,
    header: bytes,
    write_own: Callable[[PieceFile], None],
    group: Group,
    direct_size: int | None = None,
) -> Checksum:
    """With the file's size as `direct_size`, ranks write past the system's cache if they can."""
    with ExitStack() as stack:
        draft = Path(group.on_first(lambda: str(stack.enter_context(replacing(path)))))
        is_direct = direct_size and group.on_first(lambda: reserve(draft, direct_size))
        file = DirectFile(draft) if is_direct else PieceFile(draft)
        if group.rank == 0:
            file.write(header)
        write_own(file)
        group.wait()
        file.finish()
        by_rank = group.gather_json(file.written)
    return checksum_of_pieces([piece for written in by_rank for piece in written])
