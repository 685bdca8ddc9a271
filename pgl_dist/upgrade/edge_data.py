"""How earlier releases read edges: every row was an edge, and every id stayed as it was typed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import edge_file
from pgl_dist.data.readers.edge_list import open_edges, read_edge_list
from pgl_dist.data.readers.ends import find_ends, is_numeric
from pgl_dist.data.readers.formats import format_of
from pgl_dist.data.tabular.table import EdgeTable
from pgl_dist.errors import UserError
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.upgrade.step import Earlier, Step

_READING_KEYS = ("format", "header", "separator", "skip_lines", "comment", "encoding")


class EdgeDataStep(Step):
    def keys(self, earlier: Earlier, keys: dict[str, Any]) -> None:
        dataset, relations = keys.get("dataset"), keys.get("relations")
        if not (dataset or relations) or (dataset and is_partition_folder(dataset)):
            return
        keys |= {"rating_column": "none", "dislike_relations": [], "exact_ids": True}
        keys["node_types"] = keys.get("node_types") or []
        with suppress(UserError):  # data that is gone or damaged is reported where it is needed
            if relations:
                paths = [Path(dataset or ".") / file for file in relations.values()]
            else:
                paths = [path] if (path := edge_file(str(dataset))) else []
            _pin_layout(paths, keys)


def _pin_layout(paths: list[Path], keys: dict[str, Any]) -> None:
    """A table's own statement of direction had no effect, and types did not choose columns."""
    reading = check_keys(DataKeys, {name: keys.get(name) for name in _READING_KEYS}, "config")
    if not paths or any(format_of(p, reading.format).read is not read_edge_list for p in paths):
        return
    keys["directed"] = bool(keys.get("directed"))
    tables = [open_edges(path, reading) for path in paths]
    if keys.get("columns") or not all(table.sample for table in tables):
        return
    choices = {_earlier_columns(table, keys) for table in tables}
    if len(choices) == 1 and (columns := choices.pop()):
        keys["columns"] = [column + 1 for column in columns]


def _earlier_columns(table: EdgeTable, keys: dict[str, Any]) -> tuple[int, ...]:
    """Empty where no key is needed."""
    roles = {key: keys.get(key) for key in ("relation_column", "time_column")}
    taken = {table.column(one, key) for key, one in roles.items() if one and one != "none"}
    ends = find_ends(table, taken)
    if table.names:
        is_typed = keys["node_types"] or keys.get("relations")
        return ends if is_typed else ()
    third = table.filled[-1]  # it was the weight even if it held Unix times
    is_weight = table.filled == [*ends, third] and third not in taken and is_numeric(table, third)
    return (*ends, third) if is_weight and keys.get("weighted") is not False else ()
