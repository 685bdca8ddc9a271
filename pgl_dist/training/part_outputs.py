"""Writes a run's nodes, labels and embeddings from parts, with no rank holding the whole."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.partition.part import Part
from pgl_dist.runs.folder import RunFolder
from pgl_dist.storage.atomic import replacing
from pgl_dist.storage.npy_writer import write_npz_member

_PIECE_BYTES = 1 << 23
_IDS_A_PIECE = 1 << 16


def write_run_outputs(folder: RunFolder, part: Part, embeddings: np.ndarray, group: Group) -> None:
    """Call it on every rank, with a row for each own node. Rank 0 writes, piece by piece."""
    if not all(group.gather_json(bool(np.isfinite(embeddings).all()))):
        raise UserError("Some vectors are not finite. Lower learning_rate.")
    lines = _lines_in_order(part, group)
    if group.rank == 0:
        with replacing(folder.path / "nodes.txt") as draft, draft.open("wb") as file:
            file.writelines(lines)
    _finish(lines, group)
    if part.labels:
        labels = _rows_in_order(part, part.labels.values, group)
        if group.rank == 0:
            _write_labels(folder.path / "labels.npz", part, labels)
        _finish(labels, group)
    vectors = _rows_in_order(part, embeddings, group)
    if group.rank == 0:
        folder.write_embeddings((part.num_nodes, embeddings.shape[1]), vectors)
    _finish(vectors, group)


def _finish(pieces: Iterator[object], group: Group) -> None:
    """Exhausts the iterator: on the other ranks, iterating is what sends the pieces."""
    for _ in pieces:
        pass
    group.wait()


def _runs(part: Part, step: int, group: Group) -> Iterator[tuple[slice, np.ndarray]]:
    """For each run of rows: own columns in it, and the order that sorts what is gathered."""
    own = part.rows[: part.size]
    for start in range(0, part.num_nodes, step):
        group.wait()  # the disk may keep rank 0 for longer than a collective waits
        columns = slice(*np.searchsorted(own, [start, start + step]).tolist())
        yield columns, np.argsort(to_first(own[columns], group), kind="stable")


def to_first(rows: np.ndarray, group: Group) -> np.ndarray:
    """On rank 0, the rows of all ranks. Elsewhere none."""
    return all_to_all(group, rows, np.array([len(rows)] + [0] * (group.size - 1)))


def _rows_in_order(part: Part, values: np.ndarray, group: Group) -> Iterator[np.ndarray]:
    step = max(1, _PIECE_BYTES // max(8, values[:1].nbytes))
    for columns, order in _runs(part, step, group):
        yield to_first(values[columns], group)[order]


def _lines_in_order(part: Part, group: Group) -> Iterator[bytes]:
    for columns, order in _runs(part, _IDS_A_PIECE, group):
        own = "".join(f"{id_}\n" for id_ in part.ids.text(columns.start, columns.stop).to_pylist())
        lines = to_first(np.frombuffer(own.encode(), np.uint8), group).tobytes().split(b"\n")
        yield b"".join(lines[place] + b"\n" for place in order.tolist())


def _write_labels(path: Path, part: Part, pieces: Iterator[np.ndarray]) -> None:
    """The file that np.savez would write."""
    assert part.labels is not None
    values = part.labels.values
    shape = (part.num_nodes, *values.shape[1:])
    classes = np.array(part.labels.classes)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        write_npz_member(archive, "values", values.dtype, shape, pieces)
        write_npz_member(archive, "classes", classes.dtype, classes.shape, [classes])
