"""Opens a file as a table."""

from pathlib import Path

from pgl_dist.config.data import DataKeys
from pgl_dist.data.damage import reading
from pgl_dist.data.limits import ARRAY_FLOOR, check_unpacked
from pgl_dist.data.tables.dialect import Hints
from pgl_dist.data.tables.source import first_bytes
from pgl_dist.data.tables.table import Table
from pgl_dist.data.tables.text import TextTable


def is_parquet(path: Path) -> bool:
    start = first_bytes(path)
    return path.suffix.lower() == ".parquet" or (start[:4] == b"PAR1" and b"\0" in start)


def open_table(path: Path, hints: Hints) -> Table:
    if not is_parquet(path):
        return TextTable(path, hints)
    import pyarrow as pa
    from pyarrow import parquet

    from pgl_dist.data.tables.columnar import ArrowTable

    with reading(path, "Parquet", pa.ArrowException), parquet.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        sizes = (max(g.total_byte_size, 4 * g.num_rows * g.num_columns) for g in groups)
        check_unpacked(path, sum(sizes), ARRAY_FLOOR)
        table = file.read()
    if not hints.node_table and "__index_level_0__" in table.column_names:
        table = table.drop_columns("__index_level_0__")
    return ArrowTable(table, str(path))


def hints_for_any_file(keys: DataKeys) -> Hints:
    return Hints(
        comment="" if keys.comment == "none" else keys.comment,
        encoding=keys.encoding,
        decimal={"comma": ",", "point": ".", None: None}[keys.decimal],
    )
