"""Opens a file as a table."""

from dataclasses import replace
from pathlib import Path

from pgl_dist.config.data import DataKeys
from pgl_dist.data.tabular.dialect import SEPARATORS, Hints
from pgl_dist.data.tabular.source import first_bytes
from pgl_dist.data.tabular.table import EdgeTable
from pgl_dist.data.tabular.text import TextTable


def is_parquet(path: Path) -> bool:
    start = first_bytes(path)
    return path.suffix.lower() == ".parquet" or (start[:4] == b"PAR1" and b"\0" in start)


def open_table(path: Path, hints: Hints) -> EdgeTable:
    if not is_parquet(path):
        return TextTable(path, hints)
    from pgl_dist.data.tabular.parquet import open_parquet

    return open_parquet(path, hints.node_table)


def hints_for_any_file(keys: DataKeys) -> Hints:
    return Hints(
        comment="" if keys.comment == "none" else keys.comment,
        encoding=keys.encoding,
        decimal={"comma": ",", "point": ".", None: None}[keys.decimal],
    )


def edge_hints(keys: DataKeys) -> Hints:
    """A key that picks a column by its name says that there is a header."""
    picks = [*(keys.columns or ()), keys.time_column, keys.relation_column]
    by_name = any(isinstance(one, str) and not one.isdecimal() and one != "none" for one in picks)
    return replace(
        hints_for_any_file(keys),
        separator=keys.separator and SEPARATORS.get(keys.separator, keys.separator),
        header=True if keys.header is None and by_name else keys.header,
        skip_lines=keys.skip_lines,
    )
