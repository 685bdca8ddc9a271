"""Which reader takes a file, and which keys that reader has a use for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from pgl_dist.config.data import DataKeys
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.adjacency import MULTILINE, looks_like_metis
from pgl_dist.data.readers.bannered import DIMACS, KONECT, MATRIX_MARKET
from pgl_dist.data.tabular.opening import is_parquet
from pgl_dist.data.tabular.source import FIRST_BYTES, first_bytes, inner_suffix
from pgl_dist.errors import UserError

Reader = Callable[[Path, DataKeys], RawGraph]

_TEXT = ("header", "separator", "skip_lines", "comment", "encoding")
_COLUMNS = ("columns", "relation_column", "time_column", "rating_column")
TABLE_KEYS = (*_COLUMNS, "weighted", "list_separator", "min_rating", "missing_ids", "exact_ids")
ATTRIBUTE_KEYS = ("label_column", "weighted", "relation_column", "time_column")
_MARKUP = (*ATTRIBUTE_KEYS, "id_attribute")


@dataclass(frozen=True)
class Format:
    title: str
    reader_name: str  # MODULE:FUNCTION inside pgl_dist.data, so that a job imports only its own
    keys: tuple[str, ...]

    @property
    def read(self) -> Reader:
        reader: Reader = resolve_name(f"pgl_dist.data.{self.reader_name}")
        return reader


FORMATS = {
    "edgelist": Format(
        "an edge list", "readers.edge_list:read_edge_list", (*_TEXT, "decimal", *TABLE_KEYS)
    ),
    "parquet": Format("Parquet", "readers.edge_list:read_edge_list", TABLE_KEYS),
    "adjlist": Format(
        "an adjacency list", "readers.adjacency:read_adjacency_list", (*_TEXT, "list_separator")
    ),
    "matrix": Format(
        "an adjacency matrix", "readers.text_matrix:read_matrix", (*_TEXT, "decimal", "weighted")
    ),
    "metis": Format("METIS", "readers.adjacency:read_metis", ("encoding", "weighted")),
    "sif": Format("SIF", "readers.adjacency:read_sif", ("encoding",)),
    "konect": Format("KONECT", "readers.bannered:read_konect", ("encoding", "weighted")),
    "dimacs": Format("DIMACS", "readers.bannered:read_dimacs", ("encoding", "weighted")),
    "mtx": Format("Matrix Market", "readers.bannered:read_matrix_market", ("encoding", "weighted")),
    "mat": Format("a MATLAB file", "matrices:read_mat", ("weighted",)),
    "npz": Format("a .npz file", "matrices:read_npz", ("weighted",)),
    "npy": Format("a NumPy array of edges", "readers.objects:read_edge_array", TABLE_KEYS),
    "graphml": Format("GraphML", "readers.markup:read_graphml", _MARKUP),
    "gexf": Format("GEXF", "readers.markup:read_gexf", _MARKUP),
    "gml": Format("GML", "readers.markup:read_gml", (*_MARKUP, "encoding")),
}
_MULTILINE = Format(
    "a multiline adjacency list", "readers.adjacency:read_multiline", ("encoding", "weighted")
)


def format_of(path: Path, stated: str | None) -> Format:
    if stated == "parquet" and not is_parquet(path):
        raise UserError(f"{path} is not a Parquet file. Leave out format=parquet.")
    name = stated or _detect(path)
    may_be_multiline = name == "adjlist" or (name == "edgelist" and not stated)
    if may_be_multiline and MULTILINE.match(first_bytes(path).decode(errors="replace")):
        return _MULTILINE
    return FORMATS[name]


def _detect(path: Path) -> str:
    suffix = inner_suffix(path).lstrip(".")
    if suffix in ("npz", "npy", "mat", "graphml", "gexf", "gml", "adjlist", "mtx", "metis"):
        return suffix
    if is_parquet(path):
        return "parquet"
    first = first_bytes(path)
    start = first.decode("utf-8-sig", "replace").lstrip()
    signs = {
        "adjlist": suffix == "adj",
        "mtx": MATRIX_MARKET.match(start),
        "konect": KONECT.match(start),
        "dimacs": DIMACS.match(start),
        "graphml": start.startswith("<") and "<graphml" in start,
        "gexf": start.startswith("<") and "<gexf" in start,
        "gml": re.match(r"(Creator\b.*\s+)?(Version\b.*\s+)?graph\s*\[", start),
        "mat": start.startswith("MATLAB "),
        "sif": suffix == "sif" and len(start.partition("\n")[0].split()) != 2,
        "metis": looks_like_metis(start, suffix, whole=len(first) < FIRST_BYTES),
    }
    if found := [name for name, sign in signs.items() if sign]:
        return found[0]
    unknown = {
        "XML or HTML": re.match(r"<\?xml|<!doctype|<html", start, re.I),
        "JSON": suffix in ("json", "jsonl") or re.match(r'\{\s*"[^"]*"\s*:|\[\s*[\[{]', start),
        "a Pajek file": re.match(r"\*(vertices|network)\b", start, re.I),
        "a DOT file": re.match(r"(strict )?(di)?graph\b[^\n]*\{\s", start),
        "a pickle, which could run code": suffix in ("pkl", "pickle", "gpickle", "pt"),
        "a Git LFS pointer, and not the data": start.startswith("version https://git-lfs"),
    }
    for title, sign in unknown.items():
        if sign:
            raise UserError(
                f"{path}: it is {title}. The formats are: {', '.join(FORMATS)}. Save the graph in "
                "one of them, or set format= if it is in one."
            )
    return "edgelist"
