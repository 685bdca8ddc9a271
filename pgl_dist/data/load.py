"""From the data keys to a Graph."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.assemble import assemble
from pgl_dist.data.edge_list import read_edge_list
from pgl_dist.data.generated import generate_graph, generator_keys, is_generated, is_large
from pgl_dist.data.graph_cache import cached_graph
from pgl_dist.data.join import attach, normalized, random_split
from pgl_dist.data.linqs import is_linqs, read_linqs
from pgl_dist.data.matrices import read_npz
from pgl_dist.data.named import NAMED
from pgl_dist.data.node_files import read_features, read_labels, read_split
from pgl_dist.data.planetoid import is_planetoid, read_planetoid
from pgl_dist.data.raw import NodeData, RawGraph, concatenate
from pgl_dist.data.text_table import read_table
from pgl_dist.data.typed import check_typed, typed_edges, typed_rows
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.store import is_store, open_graph

_FOR_ANY_GRAPH = ("dataset", "features", "labels", "split", "label_type", "normalize_features")


def load_graph(source: str | os.PathLike[str], **keys: Any) -> Graph:
    """Loads a named dataset, a file or a folder. `keys` are the data keys, such as `labels`."""
    return load_dataset(check_keys(DataKeys, {**keys, "dataset": source}, "data keys"))


def load_dataset(keys: DataKeys, given: Graph | None = None) -> Graph:
    """The graph of a job: the one `given` in Python, or else the one that the keys name."""
    if given is not None:
        _refuse(keys, "a graph that is already loaded; pass it to load_graph")
        graph = _describe(given, keys)
    elif keys.relations:
        graph = _from_relations(keys.relations, keys)
    elif keys.dataset is None:
        raise UserError("No graph was given. Set dataset= to a dataset's name, a file or a folder.")
    elif is_generated(keys.dataset):
        graph = _generated(keys.dataset, keys)
    else:
        graph = _from_files(_locate(keys.dataset), keys)
    if isinstance(keys.split, list):
        graph = replace(graph, split=random_split(graph, keys.split))
    return graph


def _generated(dataset: str, keys: DataKeys) -> Graph:
    _refuse(keys, "a generated graph", "directed")
    spec = generator_keys(dataset, keys.directed)

    def make() -> Graph:
        return _describe(generate_graph(**spec.model_dump()), keys)

    return _cached(spec.model_dump(), [], keys, make) if is_large(spec) else make()


def _from_files(path: Path, keys: DataKeys) -> Graph:
    if is_store(path):
        _refuse(keys, "a stored graph")
        if not (_side_files(keys) or keys.normalize_features):
            return open_graph(path)
        return _cached(str(path.resolve()), [path], keys, lambda: _describe(open_graph(path), keys))

    def read() -> Graph:
        raw = _read(path, keys)
        if keys.node_types:
            raw = replace(typed_edges(raw, *keys.node_types), types=tuple(keys.node_types))
        return _complete(raw, str(keys.dataset), keys)

    return _cached(str(path.resolve()), [path], keys, read)


def _from_relations(relations: dict[str, str], keys: DataKeys) -> Graph:
    folder = Path(keys.dataset or ".").expanduser()
    if not folder.is_dir():
        raise UserError(
            f"relations names the edge files, so dataset must be their folder, and '{folder}' is "
            "not a folder. Set dataset= to that folder, or to null."
        )
    files = {name: folder / file for name, file in relations.items()}

    def read() -> Graph:
        parts = [typed_edges(_read(path, keys), *name.split("-")) for name, path in files.items()]
        types = tuple(dict.fromkeys("-".join(files).split("-")))
        return _complete(replace(concatenate(parts), types=types), ", ".join(files), keys)

    return _cached([str(path.resolve()) for path in files.values()], [*files.values()], keys, read)


def _complete(raw: RawGraph, where: str, keys: DataKeys) -> Graph:
    if keys.directed is not None:
        raw = replace(raw, directed=keys.directed)
    if keys.nodes:
        listed = read_table(Path(keys.nodes).expanduser(), split=False).columns[0]
        if raw.types:
            check_typed(listed, raw.types, keys.nodes)
        raw = replace(raw, nodes=[*raw.nodes, listed])
    data = _node_data(keys, raw.types)
    graph = assemble(replace(raw, **{k: part for k, part in vars(data).items() if part}), where)
    return normalized(graph) if keys.normalize_features else graph


def _cached(source: Any, inputs: list[Path], keys: DataKeys, read: Callable[[], Graph]) -> Graph:
    files = _side_files(keys)
    request = {name: getattr(keys, name) for name in DataKeys.model_fields}
    request |= {"dataset": source, "split": None}  # fractions are applied afterwards
    request |= {name: str(path.resolve()) for name, path in files.items()}
    return cached_graph(request, [*inputs, *files.values()], read)


def _side_files(keys: DataKeys) -> dict[str, Path]:
    values = {name: getattr(keys, name) for name in ("nodes", "features", "labels", "split")}
    return {k: Path(v).expanduser() for k, v in values.items() if v and isinstance(v, str)}


def _node_data(keys: DataKeys, types: tuple[str, ...]) -> NodeData:
    files = _side_files(keys)
    readers = {"features": read_features, "labels": read_labels, "split": read_split}
    parts = {name: read(files[name]) for name, read in readers.items() if name in files}
    if keys.label_type and not (types and parts):
        raise UserError(
            "The key 'label_type' needs a typed graph (see relations and node_types), and a file "
            "of labels, features or a split."
        )
    for name, part in parts.items():
        if keys.label_type and part.adds_nodes:  # the ids of a run have their types already
            parts[name] = typed_rows(part, keys.label_type, types)
        elif types:
            check_typed(part.ids, types, part.where)
    return NodeData(**parts)


def _describe(graph: Graph, keys: DataKeys) -> Graph:
    """Applies the keys of node data to a graph whose rows are settled."""
    graph = attach(graph, _node_data(keys, graph.types.names if graph.types else ()))
    return normalized(graph) if keys.normalize_features else graph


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
    if path.suffix.lower() == ".npz":
        return read_npz(path, keys.weighted)
    if not path.is_dir():
        return read_edge_list(path, keys.header, keys.weighted)
    if (path / "edges.csv").exists() and (path / "group-edges.csv").exists():
        raw = read_edge_list(path / "edges.csv", keys.header, keys.weighted)
        return replace(raw, labels=read_labels(path / "group-edges.csv"))
    for matches, read in ((is_planetoid, read_planetoid), (is_linqs, read_linqs)):
        if matches(path):
            _refuse(keys, f"the layout of {path}", "directed", "nodes")
            return read(path)
    if len(archives := list(path.glob("*.npz"))) == len(list(path.iterdir())) == 1:
        return read_npz(archives[0], keys.weighted)
    raise UserError(
        f"{path} is a folder of no known layout. Set dataset= to its edge file, and labels= to "
        "its label file."
    )


def _refuse(keys: DataKeys, what: str, *allowed: str) -> None:
    for name in DataKeys.model_fields:
        if name not in (*allowed, *_FOR_ANY_GRAPH) and getattr(keys, name):
            raise UserError(f"The key '{name}' does not apply to {what}.")
