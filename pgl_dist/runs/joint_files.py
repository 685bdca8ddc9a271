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
from pgl_dist.storage.npy_writer import write_npy
from pgl_dist.storage.piece_file import PieceFile, checksum_of_pieces

Share = tuple[int, np.ndarray]  # a first row, and the whole rows from it on

_LINE_BYTES = 32  # a guess, which only sets how many ids a rank has as text at once
# Vectors stay in the CPU's cache from their test to their checksum, and the disk starts on them.
_CHUNKS_A_WRITE = 1 / 4


def write_shares(
    path: Path, shape: tuple[int, int], shares: Iterable[Share], group: Group
) -> Checksum:
    header, row_bytes = io.BytesIO(), 4 * shape[1]
    write_npy(header, np.float32, shape, [])

    def write_own(file: PieceFile) -> None:
        for first_row, vectors in shares:
            file.position = header.tell() + row_bytes * first_row
            for run in row_runs(len(vectors), row_bytes, _CHUNKS_A_WRITE):
                if not np.isfinite(vectors[run]).all():
                    raise UserError("Some vectors are not finite. Lower learning_rate.")
                file.write(np.asarray(vectors[run], np.float32))
            saving.done = first_row + len(vectors)

    with phase("Saving the vectors", shape[0]) as saving:
        return _write_jointly(path, header.getvalue(), write_own, group)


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
    path: Path, header: bytes, write_own: Callable[[PieceFile], None], group: Group
) -> Checksum:
    with ExitStack() as stack:
        draft = group.on_first(lambda: str(stack.enter_context(replacing(path))))
        file = PieceFile(Path(draft))
        if group.rank == 0:
            file.write(header)
        write_own(file)
        by_rank = group.gather_json(file.written)
    return checksum_of_pieces([piece for written in by_rank for piece in written])
