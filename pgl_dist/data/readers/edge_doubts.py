"""Warnings about an edge table that was read in the usual way, but may mean something else."""

import re

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import warn
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.edge_columns import EdgeColumns
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import is_number
from pgl_dist.data.tabular.table import Table
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import number_nodes
from pgl_dist.storage.chunks import chunks

_CHECKED_EDGES = 1 << 18


def warn_of_two_kinds(table: Table, chosen: EdgeColumns, raw: RawGraph, keys: DataKeys) -> None:
    """Under the header userId,movieId, user 7 and movie 7 have become one node."""
    if not table.names or keys.node_types or keys.relations:
        return
    kinds = [names.kind_of(table.names[column]) for column in (chosen.source, chosen.target)]
    ids = (row[column] for row in table.sample for column in (chosen.source, chosen.target))
    if not all(kinds) or kinds[0] == kinds[1] or not all(map(str.isdecimal, ids)):
        return
    if (example := _id_at_both_ends(raw)) is not None:
        warn(
            f"{table.where}: the columns {table.titles([chosen.source, chosen.target])} both have "
            f"the id {example}, which was read as one node. If they are two kinds of nodes, set "
            f"node_types=[{kinds[0]},{kinds[1]}]."
        )


def warn_of_reversed_types(table: Table, chosen: EdgeColumns, keys: DataKeys) -> None:
    """Under the header movieId,userId, node_types=[user,item] has made users of the movies."""
    if not table.names or not keys.node_types or len(set(keys.node_types)) < 2:
        return
    ends, (first, second) = [chosen.source, chosen.target], keys.node_types
    source, target = (table.names[column] for column in ends)
    if names.names_type(source, second) or names.names_type(target, first):
        warn(
            f"{table.where}: node_types gives the column '{source}' the type {first}, and "
            f"'{target}' the type {second}. If they are the other way round, set "
            f"columns=[{chosen.target + 1},{chosen.source + 1}]."
        )


def _id_at_both_ends(raw: RawGraph) -> str | None:
    step = len(raw.sources) // _CHECKED_EDGES + 1
    ends = (raw.sources, raw.targets)
    if pa.types.is_dictionary(ends[0].type) and ends[0].dictionary.equals(ends[1].dictionary):
        ids, rows = ends[0].dictionary, [to_numbers(end.indices) for end in ends]
    else:
        ids, rows = (numbered := number_nodes(ends))[0].values, numbered[1]
    is_source = np.zeros(len(ids), bool)
    is_source[rows[0][::step]] = True
    both = rows[1][::step][is_source[rows[1][::step]]]
    return str(ids[int(both[0])]) if len(both) else None


def warn_of_brackets(table: Table, chosen: EdgeColumns) -> None:
    """Python prints an edge as ('a', 'b'), whose cells are ('a' and 'b')."""
    sources = table.cells(chosen.source)
    if all(cell.startswith(("(", "[")) and not re.search(r"[)\]]", cell) for cell in sources):
        warn(
            f"{table.where}: every source opens a bracket and does not close it, as {sources[0]} "
            "does. Brackets are read as parts of the ids, so remove them if they are not."
        )


def warn_of_the_first_row(table: TextTable, raw: RawGraph, keys: DataKeys) -> None:
    """A header of unknown words, or a line of sizes, looks like one more edge."""
    text, edges = table.dialect.rows[0].text, len(raw.sources)
    sizes = re.fullmatch(r"\W*(\d{1,18})\W+(\d{1,18})\W*", text)
    nodes, counted = map(int, sizes.groups()) if sizes else (0, 0)
    fits = counted == edges - 1 >= 5 and nodes / 2 <= len(raw.sources.dictionary) <= nodes + 2
    if fits and keys.skip_lines is None:
        warn(
            f"{table.where}: the first row ('{text}') was read as an edge. If it gives the numbers "
            f"of nodes and edges, set skip_lines={table.line_of(table.dialect.rows[0])}."
        )
    if edges < 3 or any(map(is_number, table.sample[0])):
        return
    ends = [to_numbers(column.indices) for column in (raw.sources, raw.targets)]
    later = (codes for side in ends for codes in chunks(side[1:]))
    if not any((codes == side[0]).any() for codes in later for side in ends):
        warn(
            f"{table.where}: the first row ('{text[:100]}') was read as an edge, but its ids are "
            "in no other row. If it names the columns, set header=true."
        )
