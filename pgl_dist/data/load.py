"""From the data keys to a Graph."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.edge_list import read_edge_list, read_labels
from pgl_dist.data.generated import generate_named, is_generated
from pgl_dist.data.linqs import is_linqs, read_linqs
from pgl_dist.data.named import NAMED
from pgl_dist.data.planetoid import is_planetoid, read_planetoid
from pgl_dist.data.raw import RawGraph, assemble
from pgl_dist.data.text_table import read_table
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.graph import Graph


def load_graph(source: str | os.PathLike[str], **keys: Any) -> Graph:
    """Loads a named dataset, a file or a folder. `keys` are the data keys, such as `labels`."""
    return load_dataset(check_keys(DataKeys, {**keys, "dataset": source}, "data keys"))


def load_dataset(keys: DataKeys, given: Graph | None = None) -> Graph:
    """The graph of a job: the one `given` in Python, or else the one that the keys name."""
    if given is not None:
        _refuse(keys, "a graph that is already loaded; pass it to load_graph", "dataset")
        return given
    if keys.dataset is None:
        raise UserError("No graph was given. Set dataset= to a dataset's name, a file or a folder.")
    if is_generated(keys.dataset):
        _refuse(keys, "a generated graph", "dataset", "directed")
        direction = {} if keys.directed is None else {"directed": keys.directed}
        return generate_named(keys.dataset, **direction)
    raw = _read(_locate(keys.dataset), keys)
    if keys.directed is not None:
        raw = replace(raw, directed=keys.directed)
    if keys.nodes:
        listed = read_table(Path(keys.nodes).expanduser(), split=False).columns
        raw = replace(raw, nodes=raw.nodes + listed)
    if keys.labels:
        raw = replace(raw, labels=read_labels(Path(keys.labels).expanduser()))
    return assemble(raw, keys.dataset)


def _locate(dataset: str) -> Path:
    """A file or folder of the user's comes before a dataset of the same name."""
    path = Path(dataset).expanduser()
    if path.exists():
        return path
    if dataset.lower() in NAMED:
        return NAMED[dataset.lower()]()
    raise UserError(
        f"dataset '{dataset}' is not a file, a folder or a known name."
        f"{suggestion(dataset, NAMED)} The names are: {', '.join(NAMED)}, generated."
    )


def _read(path: Path, keys: DataKeys) -> RawGraph:
    if not path.is_dir():
        return read_edge_list(path, keys.header, keys.weighted)
    if (path / "edges.csv").exists() and (path / "group-edges.csv").exists():
        raw = read_edge_list(path / "edges.csv", keys.header, keys.weighted)
        return replace(raw, labels=read_labels(path / "group-edges.csv"))
    for matches, read in ((is_planetoid, read_planetoid), (is_linqs, read_linqs)):
        if matches(path):
            _refuse(keys, f"the layout of {path}", "dataset", "directed", "nodes", "labels")
            return read(path)
    raise UserError(
        f"{path} is a folder of no known layout. Set dataset= to its edge file, and labels= to "
        "its label file."
    )


def _refuse(keys: DataKeys, what: str, *allowed: str) -> None:
    for name in DataKeys.model_fields:
        if name not in allowed and getattr(keys, name):
            raise UserError(f"The key '{name}' does not apply to {what}.")
