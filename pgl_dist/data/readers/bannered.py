"""Edge lists whose first line says how to read them: Matrix Market, KONECT and DIMACS."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.damage import reading
from pgl_dist.data.matrices import check_shape, from_matrix
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.source import read_text, text_blocks
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers, to_numbers

MATRIX_MARKET = re.compile(r"%+\s*MatrixMarket\s+matrix\s+(\w+)\s+(\w+)\s+([\w-]+)", re.I)
KONECT = re.compile(r"%\s*(sym|asym|bip)[ \t]+(\w+)[ \t]*[\r\n]")
DIMACS = re.compile(
    r"(?:c(?:[ \t][^\r\n]*)?[\r\n]+)*p +(edges?|col|sp) +(\d{1,9}) +\d+[ \t]*[\r\n]"
)


def read_matrix_market(path: Path, keys: DataKeys) -> RawGraph:
    """Ids count from 1, as they do in the file."""
    start = next(text_blocks(path, keys.encoding)).decode()
    lines = re.split(r"\r\n?|\n", start)
    at = next((k for k, line in enumerate(lines) if line.strip()[:1] not in ("", "%")), 0)
    banner = MATRIX_MARKET.match(start.lstrip())
    sizes = 2 if banner and banner[1].lower() == "array" else 3
    if not banner or not re.fullmatch(
        r"\s*" + r"\s+".join([r"\d{1,18}"] * sizes) + r"\s*", lines[at]
    ):
        raise UserError(
            f"{path}: a Matrix Market file begins with a %%MatrixMarket line and a line of sizes, "
            "and this one does not. If it is a plain list of edges, set format=edgelist."
        )
    layout, field, symmetry = (word.lower() for word in banner.groups())
    rows, columns, *entries = map(int, lines[at].split())
    typed = keys.node_types or keys.relations
    if rows != columns and not typed and re.fullmatch(r"%+(\s*\d+\b){3}\s*", lines[at - 1]):
        raise UserError(
            f"{path}: its line of sizes, '{lines[at - 1].strip()}', seems to be commented out. "
            "Remove the %, or set format=edgelist to read the rest as a list of edges."
        )
    check_shape((rows, columns), str(path), keys)
    if layout == "array":
        raw = _dense(path, keys)
    else:
        if (field == "pattern" and keys.weighted) or (
            field == "complex" and keys.weighted is not False
        ):
            raise UserError(f"{path}: a {field} matrix has no real weights. Set weighted=false.")
        weighted = field != "pattern" and keys.weighted is not False
        raw = _edges(path, Hints(" ", False, "%", at + 1, keys.encoding, "."), weighted)
        if [len(raw.sources)] != entries:
            raise UserError(
                f"{path}: it has {len(raw.sources):,} entries, but its line of sizes is "
                f"'{lines[at].strip()}'. It may be cut short: copy or download it again."
            )
        ids = raw.sources.dictionary
        if ids.type != "int64":
            with reading(path, "Matrix Market"):
                ids = ids.cast("int64")
        if not 1 <= to_numbers(ids).min() <= to_numbers(ids).max() <= max(rows, columns):
            raise UserError(f"{path}: an index is not between 1 and {max(rows, columns)}. Mend it.")
    nodes = from_numbers(np.arange(1, rows + 1, dtype=np.int64))
    directed = _stated_direction(symmetry == "general", path, keys)
    return replace(raw, nodes=[nodes], directed=directed and not typed)


def read_konect(path: Path, keys: DataKeys) -> RawGraph:
    banner = _banner(path, keys, KONECT, "% sym unweighted")
    if banner[1] == "bip" and not (keys.node_types or keys.relations):
        raise UserError(
            f"{path}: the graph is bipartite, and each column has its own ids. Name the two kinds "
            "of nodes, as in node_types=[user,item]."
        )
    weighted = False if keys.weighted is None and banner[2] == "unweighted" else keys.weighted
    raw = _edges(path, Hints(" ", False, "%", 0, keys.encoding, "."), weighted)
    return replace(
        raw, directed=banner[1] != "bip" and _stated_direction(banner[1] == "asym", path, keys)
    )


def read_dimacs(path: Path, keys: DataKeys) -> RawGraph:
    """`p edge NODES EDGES` and lines `e 1 2`, or `p sp NODES ARCS` and lines `a 1 2 WEIGHT`."""
    banner = _banner(path, keys, DIMACS, "p edge 5 7")
    raw = _edges(path, Hints(" ", False, "cpn", 0, keys.encoding, "."), keys.weighted, first=1)
    nodes = from_numbers(np.arange(1, int(banner[2]) + 1, dtype=np.int64))
    return replace(raw, nodes=[nodes], directed=_stated_direction(banner[1] == "sp", path, keys))


def _banner(path: Path, keys: DataKeys, form: re.Pattern[str], example: str) -> re.Match[str]:
    banner = form.match(next(text_blocks(path, keys.encoding)).decode().lstrip())
    if not banner:
        raise UserError(
            f"{path}: a file of this format begins with a line such as '{example}', and this one "
            "does not. If it is a plain list of edges, set format=edgelist."
        )
    return banner


def _stated_direction(directed: bool, path: Path, keys: DataKeys) -> bool:
    if keys.directed and not directed:
        raise UserError(
            f"{path}: it says that it is undirected, and lists each edge one way only. Leave out "
            "directed=true."
        )
    return directed


def _edges(path: Path, hints: Hints, weighted: bool | None, first: int = 0) -> RawGraph:
    """`first` is the column of the sources."""
    table = TextTable(path, hints)
    if table.sample and table.width - first < (3 if weighted else 2):
        needs = "a source, a target and a weight" if weighted else "a source and a target"
        raise UserError(f"{path}: each row needs {needs}, with spaces between them.")
    weighted = table.width - first > 2 if weighted is None else weighted
    columns = table.read({first: "i", first + 1: "i", first + 2: "w" if weighted else "-"})
    return RawGraph(columns.ids[0], columns.ids[1], columns.numbers[:, 0] if weighted else None)


def _dense(path: Path, keys: DataKeys) -> RawGraph:
    from scipy.io import mmread

    with reading(path, "Matrix Market", MemoryError, OverflowError):
        matrix = mmread(io.BytesIO(read_text(path, keys.encoding).encode()))
    return from_matrix(matrix, str(path), keys.changed(directed=True), first_id=1)
