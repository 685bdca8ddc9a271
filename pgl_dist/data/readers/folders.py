"""Tells from their names what the files of a folder, or of a pattern, are."""

import glob
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pgl_dist.data.by_node import ByNode
from pgl_dist.data.matrices import read_npy
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.citations import is_linqs, is_planetoid, read_linqs, read_planetoid
from pgl_dist.data.tabular.source import is_content
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers

# Layouts that have one reader for the whole folder.
_LAYOUTS: tuple[tuple[Callable[[Path], bool], Callable[[Path], RawGraph]], ...] = (
    (is_planetoid, read_planetoid),
    (is_linqs, read_linqs),
)
_ROLES = {
    "labels": re.compile(r"\b(labels?|targets?|class(es)?|group edges|communities)\b"),
    "features": re.compile(r"\b(features?|feats?|attributes?|embeddings?)\b"),
    "split": re.compile(r"\b(splits?|roles?)\b"),
    "edges": re.compile(r"\b(edges?|edgelist|links?|arcs)\b"),
    "nodes": re.compile(r"\b(nodes|vertices|nodelist)\b"),
}
_SPARK_PART = re.compile(r"part-\d+")
SPLIT_ARRAYS = "split arrays"

# A folder may keep its split as an array for each part, as PaGraph's does.
_EXTRA = "(mask|idx|index|indices|ids?|nids?|nodes)"
_ARRAY = re.compile(f"(?:{_EXTRA} )?(?:(train)|(val|valid|validation)|(test))(?: {_EXTRA})? npy")


def folder_reader(folder: Path) -> Callable[[Path], RawGraph] | None:
    return next((read for matches, read in _LAYOUTS if matches(folder)), None)


def refuse_outputs(folder: Path) -> None:
    if (folder / "run.json").is_file():
        raise UserError(
            f"{folder} is a run, not a graph. Set dataset= to the graph that it was trained on; "
            "features= takes the run's vectors."
        )
    if (folder / "partition.json").is_file():
        raise UserError(
            f"{folder} is a graph that was cut into parts, and only a partitioned GNN job can "
            "train on it. Give the graph that it was made from."
        )


def folder_files(folder: Path) -> dict[str, list[Path]]:
    """The files by role: edges, labels, features, split, split arrays and nodes.

    The edges are one file or the parts of one table. Node data may be a folder of parts, or a
    pattern of them.
    """
    files = _content(folder)
    if not any(_role(path) == "edges" for path in files):
        if parts := _partitioned(folder):
            return {"edges": parts}
        files += _tables_in_folders(folder, files)
    if (folder / "group-edges.csv").exists():  # its groups.csv only lists the classes
        files = [path for path in files if path.name != "groups.csv"]
    if konect := [path for path in files if path.name.startswith("out.")]:
        files = konect
    roles: dict[str, list[Path]] = {}
    for path in files:
        roles.setdefault(_role(path) if len(files) > 1 else "edges", []).append(path)
    edges = roles.get("edges", [])
    if len(edges) == 1 and edges[0].is_dir():
        edges = roles["edges"] = folder_files(edges[0])["edges"]
    elif len(edges) > 1 and not _are_parts(edges):
        edges = []
    for role in set(roles) - {"edges", SPLIT_ARRAYS}:
        roles[role] = _as_pattern(roles[role])
    if not edges or any(len(roles[r]) > 1 for r in set(roles) - {"edges", SPLIT_ARRAYS}):
        shown = ", ".join(path.name for path in files[:8]) + (", ..." if len(files) > 8 else "")
        raise UserError(
            f"{folder} is a folder of no known layout ({shown or 'it has no files'}). Set dataset= "
            "to its edge file or to a pattern such as 'edges-*.csv', and labels= to its label "
            "file. For an edge file for each pair of node types, set relations=. A folder of "
            "triples is for `pgl-dist train knowledge_graph`, and one of a database's tables for "
            "`pgl-dist tables`."
        )
    return roles


def matching_files(pattern: str) -> list[Path]:
    paths = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
    files = [path for path in paths if path.is_file() and is_content(path.name)]
    if not files:
        raise UserError(f"No file matches the pattern '{pattern}'. Check it, and its folder.")
    others = [path for path in files if _role(path) != "edges"]
    if others and (len(others) < len(files) or not _are_parts(files)):
        raise UserError(
            f"The pattern '{pattern}' matches {others[0]}, which by its name holds "
            f"{_role(others[0])} and not edges. Narrow the pattern to the edge files."
        )
    return files


def _as_pattern(paths: list[Path]) -> list[Path]:
    """One pattern in place of the parts of a node table, if it matches just those."""
    if len(paths) < 2 or not _are_parts(paths) or paths[0].suffix in (".npy", ".npz", ".json"):
        return paths
    name = re.sub(r"\d+", "[0-9]*", glob.escape(paths[0].name))
    pattern = Path(glob.escape(str(paths[0].parent)), name)
    return [pattern] if sorted(paths[0].parent.glob(name)) == paths else paths


def _content(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and is_content(path.name))


def _partitioned(folder: Path) -> list[Path]:
    """The files in the key=value folders that Spark and Hive write, at any depth."""
    inner = sorted(
        path for path in folder.glob("[!._]*=*") if path.is_dir() and not path.is_symlink()
    )
    return [file for path in inner for file in (*_content(path), *_partitioned(path))]


def _tables_in_folders(folder: Path, files: list[Path]) -> list[Path]:
    """Folders of parts such as edges/ and vertices/, if one of them is named as the edges."""
    inner = sorted(path for path in folder.iterdir() if path.is_dir() and is_content(path.name))
    named = [p for p in inner if any(words.search(plain_name(p.name)) for words in _ROLES.values())]
    named = [path for path in named if _role(path) not in map(_role, files)]
    return named if "edges" in map(_role, named) else []


def _role(path: Path) -> str:
    if part_of_split(path) is not None:
        return SPLIT_ARRAYS
    name = plain_name(path.name)
    return next((role for role, words in _ROLES.items() if words.search(name)), "edges")


def _are_parts(paths: list[Path]) -> bool:
    """Whether their names differ only in numbers."""
    if all(_SPARK_PART.match(path.name) for path in paths):
        return True
    names = (re.sub(r"\.(gz|bz2|xz|zip)$", "", path.name) for path in paths)
    return len({re.sub(r"\d+", "0", name) for name in names}) == 1


def part_of_split(path: Path) -> int | None:
    """0 for train.npy or train_mask.npy, 1 for val.npy, 2 for test.npy, and None for others."""
    found = _ARRAY.fullmatch(plain_name(path.name))
    return found and next(part for part in range(3) if found[part + 2])


def read_split_arrays(paths: Sequence[Path]) -> ByNode:
    """Each array is a mask over the node ids 0, 1, 2 and so on, or lists the ids of its part."""
    members = []
    for path in paths:
        values = read_npy(path)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        flat = values.ndim == 1 and values.dtype.kind in "biuf"
        if flat and (values.dtype == bool or (len(values) > 2 and np.isin(values, (0, 1)).all())):
            members.append(np.flatnonzero(values))
        elif flat and values.dtype.kind in "iu":
            members.append(values.astype(np.int64))
        else:
            raise UserError(
                f"{path}: it holds {values.dtype} values in the shape {values.shape}, but a part "
                "of a split is a 0 or a 1 for each node, or a list of node ids. Set split=."
            )
    parts = np.repeat([part_of_split(path) or 0 for path in paths], list(map(len, members)))
    where = ", ".join(map(str, paths))
    return ByNode(from_numbers(np.concatenate(members)), parts, where)
