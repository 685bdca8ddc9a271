"""Whole rows of a table whose columns lie apart: in blocks, in strips or on several ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.devices.half import as_type, copy_rows, side_by_side
from pgl_dist.distributed.column_split import ColumnSplit
from pgl_dist.distributed.group import Group
from pgl_dist.storage.chunks import RowArray, chunks, read_rows


@dataclass(frozen=True)
class JoinedRows:
    own: Sequence[tuple[slice, RowArray]]  # this rank's columns: their place, and their values
    shape: tuple[int, int]
    group: Group

    dtype = np.dtype(np.float32)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        """A new array. All ranks must ask for the same rows."""
        count = len(range(self.shape[0])[rows]) if isinstance(rows, slice) else len(rows)
        whole = np.zeros((count, self.shape[1]), self.dtype)
        for place, columns in self.own:
            copy_rows(read_rows(columns, rows), whole[:, place])
        self.group.wait()
        self.group.all_reduce(whole)
        return self.finished(rows, whole)

    def split(self) -> ColumnSplit:
        """Call it on every rank."""
        return ColumnSplit.of(self.shape, [place for place, _ in self.own], self.group)

    def shares(self) -> Iterator[tuple[int, np.ndarray]]:
        """Call it on every rank. Gives runs of whole rows, each to one rank of rank 0's host.

        A run comes with its first row, and may be overwritten once the next is asked for.
        """
        split = replace(self.split(), first_takes_all=not self.group.on_one_host)
        runs = list(split.runs())
        for run, whole in zip(runs, self._whole_shares(split, runs), strict=True):
            share = split.own_share(run)
            yield share.start, self.finished(share, whole)
            self.group.wait()  # since another rank may still be writing its share

    def _whole_shares(self, split: ColumnSplit, runs: list[slice]) -> Iterator[np.ndarray]:
        streams = [chunks(columns, runs) for _, columns in self.own]
        for run in runs:
            whole = self._joined_on_gpus(split, run) if self.group.size > 1 else None
            if whole is not None:
                yield whole
                continue
            pieces = [next(stream) for stream in streams]
            if len(pieces) == 1:
                yield split.to_rows(run, as_type(pieces[0], np.float32))
            else:
                yield split.to_rows(run, side_by_side(pieces, run.stop - run.start))

    def _joined_on_gpus(self, split: ColumnSplit, run: slice) -> np.ndarray | None:
        """None if the columns are not on a GPU."""
        from pgl_dist.devices.device_rows import Packable
        from pgl_dist.distributed.device_split import to_rows

        first = self.own[0][1]
        packed = first.packed(run) if len(self.own) == 1 and isinstance(first, Packable) else None
        return to_rows(split, run, packed).read(slice(None)) if packed else None

    def finished(self, rows: slice | np.ndarray, whole: np.ndarray) -> np.ndarray:
        """A subclass's last changes to those rows. `whole` may be a view of a table."""
        return whole


def join_blocks(blocks: Sequence[RowArray], rows: int) -> JoinedRows:
    """Blocks that this rank has itself, from left to right. There may be none."""
    own, width = [], 0
    for block in blocks:
        own.append((slice(width, width + block.shape[1]), block))
        width += block.shape[1]
    return JoinedRows(own, (rows, width), Group("cpu"))
