"""Which reader takes a file, and which keys that reader has a use for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgl_dist.config.data import DataKeys
from pgl_dist.data.matrices import read_mat, read_npy, read_npz
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.bannered import KONECT, MATRIX_MARKET, read_konect, read_matrix_market
from pgl_dist.data.readers.edge_list import read_adjacency_list, read_edge_list
from pgl_dist.data.readers.markup import read_gml, read_graphml
from pgl_dist.data.readers.objects import from_object
from pgl_dist.data.tables.opening import is_parquet
from pgl_dist.data.tables.source import first_bytes, inner_suffix
from pgl_dist.errors import UserError

_TEXT = ("header", "separator", "skip_lines", "comment", "encoding")


@dataclass(frozen=True)
class Format:
    title: str
    read: Callable[[Path, DataKeys], RawGraph]
    keys: tuple[str, ...]


def _read_edge_array(path: Path, keys: DataKeys) -> RawGraph:
    return from_object(read_npy(path), str(path), keys)


FORMATS = {
    "edgelist": Format("an edge list", read_edge_list, (*_TEXT, "decimal", "columns", "weighted")),
    "parquet": Format("Parquet", read_edge_list, ("columns", "weighted")),
    "adjlist": Format("an adjacency list", read_adjacency_list, _TEXT),
    "konect": Format("KONECT", read_konect, ("encoding", "weighted")),
    "mtx": Format("Matrix Market", read_matrix_market, ("encoding", "weighted")),
    "mat": Format("a MATLAB file", read_mat, ("weighted",)),
    "npz": Format("a .npz file", read_npz, ("weighted",)),
    "npy": Format("a NumPy array of edges", _read_edge_array, ("columns", "weighted")),
    "graphml": Format("GraphML", read_graphml, ("label_column", "weighted")),
    "gml": Format("GML", read_gml, ("label_column", "encoding", "weighted")),
}


def format_of(path: Path, stated: str | None) -> Format:
    if stated == "parquet" and not is_parquet(path):
        raise UserError(f"{path} is not a Parquet file. Leave out format=parquet.")
    return FORMATS[stated or _detect(path)]


def _detect(path: Path) -> str:
    suffix = inner_suffix(path).lstrip(".")
    if suffix in ("npz", "npy", "mat", "graphml", "gml", "adjlist", "mtx"):
        return suffix
    if is_parquet(path):
        return "parquet"
    start = first_bytes(path).decode("utf-8-sig", "replace").lstrip()
    signs = {
        "adjlist": suffix == "adj",
        "mtx": MATRIX_MARKET.match(start),
        "konect": KONECT.match(start),
        "graphml": start.startswith("<") and "<graphml" in start,
        "gml": re.match(r"(Creator\b.*\s+)?(Version\b.*\s+)?graph\s*\[", start),
        "mat": start.startswith("MATLAB "),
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
