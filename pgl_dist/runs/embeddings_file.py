"""Writes embeddings.npy, from one rank or from all the ranks of a host."""

import io
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import replacing
from pgl_dist.storage.checksums import Checksum
from pgl_dist.storage.npy_writer import write_npy
from pgl_dist.storage.piece_file import PieceFile, checksum_of_pieces

Share = tuple[int, np.ndarray]  # a first row, and the whole rows from it on


def write_shares(
    path: Path, shape: tuple[int, int], shares: Iterable[Share], group: Group
) -> Checksum:
    """Call it on every rank. Only ranks on rank 0's host may have rows, since remote storage may
    lose what several hosts write to one file."""
    header = io.BytesIO()
    write_npy(header, np.float32, shape, [])
    with phase("Saving the vectors", shape[0]) as saving, ExitStack() as stack:
        draft = group.on_first(lambda: str(stack.enter_context(replacing(path))))
        file = PieceFile(Path(draft))
        if group.rank == 0:
            file.write(header.getvalue())
        for first_row, vectors in shares:
            if not np.isfinite(vectors).all():
                raise UserError("Some vectors are not finite. Lower learning_rate.")
            if len(vectors):
                file.position = header.tell() + 4 * shape[1] * first_row
                file.write(np.asarray(vectors, np.float32))
            saving.done = first_row + len(vectors)
        by_rank = group.gather_json(file.written)
    return checksum_of_pieces([piece for written in by_rank for piece in written])
