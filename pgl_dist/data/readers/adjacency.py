"""A line for each node and its neighbours: adjacency lists, METIS and Cytoscape's SIF."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.damage import reading
from pgl_dist.data.matrices import with_weights
from pgl_dist.data.raw import RawGraph, coded, coded_texts, compacted
from pgl_dist.data.readers.cell_lists import edges_of_lists, find_lists, read_lists
from pgl_dist.data.readers.edge_columns import EdgeColumns
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.opening import edge_hints
from pgl_dist.data.tabular.source import read_text
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers, from_texts, to_numbers

MULTILINE = re.compile(r"(#.*\n)*(\S+ 0\r?\n)*\S+ [1-9]\d*\r?\n\S+ \{.*\}\r?\n")
_BRACKETED = re.compile(r"[^\s,;]+ +[\[{].*[\]}]\s*")
# Nodes, edges, three flags (node sizes, node weights, edge weights), and the weights of a node.
_METIS_SIZES = re.compile(r"\s*(\d{1,18})\s+(\d{1,18})(?:\s+([01]{1,3})(?:\s+(\d{1,3}))?)?\s*")


def read_adjacency_list(path: Path, keys: DataKeys) -> RawGraph:
    hints = replace(edge_hints(keys), ragged=True)
    table = TextTable(path, hints)
    bracketed = bool(table.sample) and all(_BRACKETED.fullmatch(r.text) for r in table.dialect.rows)
    if bracketed and keys.separator is None:
        table = TextTable(path, replace(hints, separator=" "))
    elif keys.header is None and _has_header(table):
        table = TextTable(path, replace(hints, header=True))
    two_cells = table.width == 2 and all(row.width <= 2 for row in table.dialect.rows)
    if two_cells and (lists := find_lists(table, EdgeColumns(0, 1), keys)):
        return read_lists(table, EdgeColumns(0, 1), lists)
    columns = table.read_ragged("i")
    ends = [end for end in (*columns.ids, columns.lone) if end is not None]
    if bracketed or all(row[0].endswith(":") and row[0] != ":" for row in table.sample):
        ends = [_without_punctuation(end) for end in ends]
        kept = from_numbers(np.flatnonzero(to_numbers(ends[1].indices) >= 0))
        ends = list(map(compacted, [ends[0].take(kept), ends[1].take(kept), *ends[::2]]))
    return RawGraph(ends[0], ends[1], nodes=ends[2:])


def read_multiline(path: Path, keys: DataKeys) -> RawGraph:
    """NetworkX's lists of a node and its degree, then a line for each neighbour."""
    import networkx as nx

    lines = iter(read_text(path, keys.encoding).splitlines())
    with reading(path, "a multiline adjacency list", SyntaxError):
        graph = nx.parse_multiline_adjlist(lines, create_using=nx.MultiDiGraph)
    from pgl_dist.data.readers.objects import from_networkx

    return replace(from_networkx(graph, str(path), keys), directed=False)  # it does not say


def _without_punctuation(column: pa.Array) -> pa.Array:
    """The ids in the words of `a: ['b', 'c']`. A word without one, such as [], gets the code -1."""
    ids = [str(word).strip("[]{}:,'\"") for word in column.dictionary.to_pylist()]
    codes = np.where(list(map(bool, ids)), np.arange(len(ids), dtype=np.int32), np.int32(-1))
    return coded(codes[to_numbers(column.indices)], from_texts(ids))


def _has_header(table: TextTable) -> bool:
    """Whether the first row is like `node,neighbors`: the name of a column, and no id."""
    if len(rows := table.dialect.rows) < 3 or rows[0].width < 2:
        return False
    first, name = rows[0].cells[: rows[0].width], plain_name(rows[0].cells[0])
    known = len(name) > 1 and not name[-1].isdigit() and names.is_column_name(name)
    return known and all(set(first).isdisjoint(row.cells) for row in rows[1:])


def read_sif(path: Path, keys: DataKeys) -> RawGraph:
    """A line has a node, a relation and any number of targets, or only a node."""
    text = read_text(path, keys.encoding)
    separator = "\t" if "\t" in text else None  # so that names may hold spaces
    rows = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if cells := [cell for part in line.split(separator) if (cell := part.strip())]:
            rows.append(cells)
        if len(cells) == 2:
            raise UserError(
                f"{path}, line {number} ({line[:100]!r}): a line of SIF has a source, a relation "
                "and targets. For a plain list of edges, set format=edgelist."
            )
    raw, row_of_edge = edges_of_lists(((cells[0], cells[2:]) for cells in rows), str(path))
    return replace(raw, relations=coded_texts(rows[row][1] for row in row_of_edge))


def looks_like_metis(start: str, suffix: str, *, whole: bool) -> bool:
    """Whether a line of sizes leads lines of neighbours, in which each edge stands at both ends."""
    lines = _metis_lines(start if whole else start.rpartition("\n")[0])
    uneven = len({len(line.split()) for line in lines[1:]}) > 2
    if suffix == "graph" and uneven and _METIS_SIZES.fullmatch(lines[0]):
        return True
    try:
        # Most edge lists fail within a few lines, which spares reading the others.
        if not (_are_mutual(lines[:12]) and _are_mutual(lines)):
            return False
        _, edges, _, targets, _ = _metis_arcs(lines)
    except (ValueError, OverflowError):
        return False
    if whole:
        return len(targets) == 2 * edges > 0
    return uneven or bool((targets < len(lines)).any())


def _are_mutual(lines: list[str]) -> bool:
    """Whether these first lines list only other nodes, and those among them list each other."""
    nodes, _, sources, targets, _ = _metis_arcs(lines)
    if ((targets < 1) | (targets > nodes) | (sources > nodes) | (sources == targets)).any():
        return False
    seen = targets < len(lines)
    arcs = set(zip(sources[seen].tolist(), targets[seen].tolist(), strict=True))
    return all((target, source) in arcs for source, target in arcs)


def read_metis(path: Path, keys: DataKeys) -> RawGraph:
    """Line i lists the neighbours of node i. Ids count from 1, as they do in the file."""
    lines = _metis_lines(read_text(path, keys.encoding))
    with reading(path, "METIS", OverflowError):
        nodes, edges, sources, targets, weights = _metis_arcs(lines)
        ends = np.concatenate([sources, targets])
        within = ends.min(initial=1) >= 1 and ends.max(initial=1) <= nodes <= 2 * len(lines)
        if len(targets) != 2 * edges or not within:
            raise ValueError(
                f"its first line promises {nodes:,} nodes and {edges:,} edges, each listed at both "
                "ends by ids from 1, and the other lines do not fit that. If it is not METIS, "
                "set format=edgelist or format=adjlist"
            )
        if keys.weighted and weights is None:
            raise ValueError("it has no edge weights. Leave out weighted=true")
    listed = from_numbers(np.arange(1, nodes + 1, dtype=np.int64))
    raw = RawGraph(from_numbers(sources), from_numbers(targets), nodes=[listed])
    return (
        raw if weights is None or keys.weighted is False else with_weights(raw, weights, str(path))
    )


def _metis_lines(text: str) -> list[str]:
    """An empty line is a node without edges."""
    return [line for line in text.lstrip().splitlines() if not line.startswith("%")]


def _metis_arcs(lines: list[str]) -> tuple[int, int, np.ndarray, np.ndarray, np.ndarray | None]:
    """The stated numbers of nodes and edges, and the sources, targets and weights of the arcs."""
    if not lines or not (sizes := _METIS_SIZES.fullmatch(lines[0])):
        raise ValueError("it does not begin with the numbers of its nodes and edges")
    has_size, has_node_weights, weighted = (flag == "1" for flag in (sizes[3] or "").zfill(3))
    skipped = has_size + has_node_weights * int(sizes[4] or 1)
    rows = [np.array(line.split(), np.int64)[skipped:] for line in lines[1:]]
    if weighted and any(len(row) % 2 for row in rows):
        raise ValueError("a neighbour has no weight")
    numbers = np.concatenate([np.empty(0, np.int64), *rows])
    degrees = np.array([len(row) // (1 + weighted) for row in rows], np.int64)
    sources = np.repeat(np.arange(1, len(rows) + 1, dtype=np.int64), degrees)
    targets, weights = (numbers[::2], numbers[1::2]) if weighted else (numbers, None)
    return int(sizes[1]), int(sizes[2]), sources, targets, weights
