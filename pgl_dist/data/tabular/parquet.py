"""Opens a Parquet file as a table."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from pgl_dist.data.damage import reading
from pgl_dist.data.limits import ARRAY_FLOOR, check_unpacked
from pgl_dist.data.tabular.columnar import PIECE_ROWS, ArrowTable, LongTable

_PANDAS_INDEX = "__index_level_0__"
_READ_BYTES = 1 << 20  # without a buffer, a whole row group is read at once


def open_parquet(path: Path, node_table: bool) -> ArrowTable:
    """Only a table of nodes keeps the index that pandas adds, which may hold their ids."""
    with reading(path, "Parquet", pa.ArrowException), parquet.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        sizes = (max(g.total_byte_size, 4 * g.num_rows * g.num_columns) for g in groups)
        check_unpacked(path, sum(sizes), ARRAY_FLOOR)
        if node_table:
            return ArrowTable(file.read(), str(path))
        if (rows := file.metadata.num_rows) <= PIECE_ROWS:
            return ArrowTable(_without_index(file.read()), str(path))
    return LongTable(lambda: _pieces(path), rows, str(path))


def _pieces(path: Path) -> Iterator[pa.Table]:
    with (
        reading(path, "Parquet", pa.ArrowException),
        parquet.ParquetFile(path, buffer_size=_READ_BYTES, pre_buffer=False) as file,
    ):
        for batch in file.iter_batches(PIECE_ROWS):
            yield _without_index(pa.Table.from_batches([batch]))


def _without_index(table: pa.Table) -> pa.Table:
    return table.drop_columns(_PANDAS_INDEX) if _PANDAS_INDEX in table.column_names else table
