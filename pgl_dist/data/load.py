"""From the data keys to a Graph.

Each kind of source imports its own readers, so that a job on one edge file starts soon.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgl_dist.config.data import IN_PYTHON, DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.nodes.settling import normalized, settled
from pgl_dist.data.notes import counted, note
from pgl_dist.data.parts import concatenate
from pgl_dist.data.raw import RawGraph, repeated
from pgl_dist.data.readers.edge_list import read_edge_list, read_parts
from pgl_dist.data.readers.formats import ATTRIBUTE_KEYS, TABLE_KEYS, format_of
from pgl_dist.data.request import EDGE_KEYS, NODE_KEYS, Request
from pgl_dist.data.spelling import refuse_misread_ids
from pgl_dist.data.tabular.frames import as_arrow, holds_frame
from pgl_dist.data.typed import typed_edges
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.graph.store import is_store
from pgl_dist.progress import phase
from pgl_dist.storage.privacy import WITHHELD, withheld_rights


def load_graph(source: Any = None, **keys: Any) -> Graph:
    """Loads a graph, with any features, labels and split.

    Args:
        source: A dataset's name, a file, a folder or a pattern of part files; or an array or a
            list of edges, a SciPy matrix, a pandas, Polars or Arrow table, a `pgl.Graph`, a Graph,
            or a NetworkX graph, whose node attributes become features. Leave it out if
            `relations` names the files.
        **keys: The data keys, such as `directed` and `labels`. Besides files, `features`,
            `labels`, `split` and `nodes` take arrays, tables and dicts, and `relations` tables.

    Returns:
        The graph. `graph.ids` has the source's own ids, row by row.

    Raises:
        UserError: If the data cannot be read. The message says where, and what to do.

    Example:
        >>> pgl_dist.load_graph([("ann", "bob"), ("bob", "cy")], directed=True)
        Graph(nodes=3, edges=2, directed=True, weighted=False)
    """
    keys = as_arrow(keys)
    given = {name: keys.pop(name) for name in NODE_KEYS if is_object(name, keys.get(name))}
    if is_object("relations", keys.get("relations")):
        given["relations"] = keys["relations"]
        keys["relations"] = dict.fromkeys(keys["relations"], IN_PYTHON)
    if source is None and is_object("dataset", keys.get("dataset")):
        source = keys.pop("dataset")
    if source is not None and keys.get("dataset") is not None:
        raise UserError("Both a source and the key 'dataset' were given. Give one of them.")
    if isinstance(source, str | os.PathLike):
        keys["dataset"], source = source, None
    checked = check_keys(DataKeys, keys, "data keys")
    graph = with_rights_of(load_dataset(checked, source, given), checked, given)
    return normalized(graph) if checked.normalize_features else graph


def load_dataset(
    keys: DataKeys, given: Any = None, objects: Mapping[str, Any] | None = None
) -> Graph:
    """The graph of a job: the one `given` in Python, or else the one that the keys name.

    `objects` stand for the files of node data and of `relations`.
    """
    objects = dict(objects or {})
    relations = objects.pop("relations", None)
    return _load(as_arrow(given), Request(keys, objects, relations))


def with_rights_of(graph: Graph, keys: DataKeys, objects: Mapping[str, Any]) -> Graph:
    """It records who may not read its files, so that no run or copy of it is more open."""
    inner = [
        one
        for given in objects.values()
        if holds_frame(given) and isinstance(given, Mapping)
        for one in given.values()
    ]
    paths = [Path(one).expanduser() for one in inner if isinstance(one, str | os.PathLike)]
    withheld = withheld_rights([*keys.input_paths(), *paths], Path.cwd())
    return replace(graph, spec={**graph.spec, WITHHELD: withheld}) if withheld else graph


def is_object(name: str, value: object) -> bool:
    """Whether the value of a key that names a file holds the data itself."""
    if name == "relations":
        files = value.values() if isinstance(value, Mapping) else ()
        return any(is_object("dataset", file) for file in files)
    fractions = name == "split" and isinstance(value, list | tuple)
    return not (fractions or value is None or isinstance(value, str | os.PathLike | int | float))


def _load(source: object, request: Request) -> Graph:
    keys = request.keys
    if source is None and _is_named(keys.dataset) and keys.node_types is None:
        request = replace(request, keys=keys.changed(node_types=[]))
    if isinstance(source, Graph):
        request.refuse_unused("a graph that is already loaded", graph=source)
        graph = request.describe(source)
    elif source is not None:
        graph = _from_object(source, request)
    elif keys.relations:
        graph = _from_relations(keys.relations, request)
    elif not keys.dataset:
        raise UserError("No graph was given. Set dataset= to a dataset's name, a file or a folder.")
    elif _is_generated(keys.dataset):
        graph = _generated(keys.dataset, request)
    elif (paths := _locate(keys.dataset))[0].is_dir():
        graph = _from_folder(paths[0], request)
    else:
        graph = _from_files(paths, request)
    return settled(graph, keys)


def _is_generated(dataset: str) -> bool:
    if os.path.exists(dataset):  # noqa: PTH110
        return False
    from pgl_dist.data.datasets.generated import is_generated

    return is_generated(dataset)


def _is_named(dataset: str | None) -> bool:
    """Whether it is one of the named datasets, each of which has one kind of node."""
    if dataset is None or os.path.exists(dataset):  # noqa: PTH110
        return False
    from pgl_dist.data.datasets.named import NAMED

    return dataset.lower() in NAMED


def _locate(dataset: str) -> list[Path]:
    """A file or folder of the user's comes before a dataset of the same name."""
    path = Path(dataset).expanduser()
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return [path]
    from pgl_dist.data.datasets.named import NAMED
    from pgl_dist.data.readers import folders

    if dataset.lower() in NAMED:
        return [NAMED[dataset.lower()]()]
    if set(dataset) & set("*?["):
        return folders.matching_files(str(path))
    siblings = [str(path.parent / name) for name in _names_in(path.parent)]
    raise UserError(
        f"dataset '{dataset}' is not a file, a folder or a known name."
        f"{suggestion(dataset, [*NAMED, *siblings])} The names are: {', '.join(NAMED)}, generated."
    )


def edge_file(dataset: str) -> Path | None:
    """The first file of a dataset's edges. None for a layout or a store, whose rows are settled."""
    from pgl_dist.data.datasets.generated import is_generated
    from pgl_dist.data.datasets.large.layouts import large_layout
    from pgl_dist.data.readers import folders

    if is_generated(dataset) or _is_named(dataset):
        return None
    path = _locate(dataset)[0]
    if not path.is_dir():
        return path
    if is_store(path) or large_layout(path) or folders.folder_reader(path):
        return None
    with suppress(UserError):  # it may be a folder of another kind, and is refused when it is read
        return folders.folder_files(path)["edges"][0]
    return None


def _names_in(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()][:1000]
    except OSError:
        return []


def _from_object(source: object, request: Request) -> Graph:
    from pgl_dist.data.readers import objects

    where = f"the {type(source).__name__}"
    extra: tuple[str, ...] = TABLE_KEYS if objects.is_table(source) else ()
    extra = ATTRIBUTE_KEYS if objects.is_networkx(source) else extra

    def build(request: Request) -> Graph:
        request.refuse_unused(where, *EDGE_KEYS, "weighted", *extra)
        return request.build(objects.from_object(source, where, request.edge_keys), where)

    keys = request.keys
    if not objects.is_networkx(source) or "features" in request.sources or keys.node_types:
        return build(request)
    attributes = objects.node_attributes(source, keys)
    if attributes is None:
        return build(request)
    try:
        graph = build(replace(request, objects={**request.objects, "features": attributes}))
    except UserError as error:
        if keys.feature_columns or keys.category_columns:
            raise
        graph = build(request)
        note(f"{where}: its node attributes give no features. {error}")
        return graph
    if keys.feature_columns:
        return graph
    from pgl_dist.data.nodes.label_copies import FROM_ATTRIBUTES, without_label_copies

    return without_label_copies(replace(graph, spec={**graph.spec, FROM_ATTRIBUTES: True}), ())


def _generated(dataset: str, request: Request) -> Graph:
    from pgl_dist.data.datasets.generated import generate_graph, generator_keys, is_large

    request.refuse_unused("a generated graph", "directed")
    spec = generator_keys(dataset, request.keys.directed)

    def make() -> Graph:
        return request.describe(generate_graph(**spec.model_dump()))

    return request.cached(spec.model_dump(), [], make) if is_large(spec) else make()


def _from_folder(folder: Path, request: Request) -> Graph:
    from pgl_dist.data.datasets.large.layouts import large_layout
    from pgl_dist.data.readers import folders
    from pgl_dist.data.readers.dgl_csv import dgl_keys

    name = str(folder.resolve())
    if is_store(folder):
        stored = open_graph(folder)
        request.refuse_unused("a stored graph", graph=stored)
        if not request.sources:
            return request.describe(stored)
        return request.cached(name, [folder], lambda: request.describe(stored))
    folders.refuse_outputs(folder)
    if layout := large_layout(folder):
        request.refuse_unused(f"the layout of {folder}", "directed")
        directed = bool(request.keys.directed)
        return request.cached(
            name, [folder], lambda: request.describe(layout.read(folder, directed))
        )
    if read := folders.folder_reader(folder):
        request.refuse_unused(f"the layout of {folder}", "directed", "nodes")
        return request.cached(name, [folder], lambda: request.build(read(folder), str(folder)))
    if (found := dgl_keys(folder, request.keys)) is not None:
        request = _with_keys_of_folder(request, found, folder)
        if request.keys.relations:
            return _from_relations(request.keys.relations, request)
        return _from_files([Path(found["dataset"])], request)
    files = folders.folder_files(folder)
    edges, arrays = files.pop("edges"), files.pop(folders.SPLIT_ARRAYS, [])
    request = _with_keys_of_folder(
        request, {k: str(paths[0]) for k, paths in files.items()}, folder
    )
    return _from_files(edges, request, () if "split" in request.sources else arrays)


def _with_keys_of_folder(request: Request, found: dict[str, Any], folder: Path) -> Request:
    """What the user has given comes before what was `found` in the folder."""
    found = {
        name: value
        for name, value in found.items()
        if name not in request.objects and not getattr(request.keys, name)
    }
    shown = {k: Path(v).name if isinstance(v, str) else v for k, v in found.items()}
    if roles := [f"{k} from {v}" for k, v in shown.items() if k in NODE_KEYS]:
        note(f"{folder}: {', '.join(roles)}.")
    return replace(request, keys=request.keys.changed(**found))


def _from_files(paths: list[Path], request: Request, split_arrays: Sequence[Path] = ()) -> Graph:
    where = str(paths[0] if len(paths) == 1 else request.keys.dataset)

    def read() -> Graph:
        raw = _read(paths, request)
        if split_arrays:
            from pgl_dist.data.readers.folders import read_split_arrays

            note(f"{where}: split from {', '.join(path.name for path in split_arrays)}.")
            raw = replace(raw, split=read_split_arrays(split_arrays))
        graph = request.build(raw, where)
        refuse_misread_ids(graph.ids, paths, request.keys)
        return graph

    inputs = [*paths, *split_arrays]
    return request.cached([str(path.resolve()) for path in inputs], inputs, read)


def _from_relations(relations: dict[str, str], request: Request) -> Graph:
    folder = Path(request.keys.dataset or ".").expanduser()
    if not folder.is_dir():
        raise UserError(
            f"relations names the edge files, so dataset must be their folder, and '{folder}' is "
            "not a folder. Set dataset= to that folder, or to null."
        )
    given = request.relations or relations
    sources = {
        name: one if is_object("dataset", one) else folder / one for name, one in given.items()
    }
    files = {name: one for name, one in sources.items() if isinstance(one, Path)}

    def read() -> Graph:
        parts = {name: _read_relation(name, one, request) for name, one in sources.items()}
        spec = {"files": {name: raw.spec for name, raw in parts.items()}}
        named = any(k.count("-") == 2 or raw.relations is not None for k, raw in parts.items())
        for name, raw in parts.items():
            source, *relation, target = name.split("-")
            if relation or (named and raw.relations is None):
                raw = replace(raw, relations=repeated((relation or [name])[0], len(raw.sources)))
            parts[name] = typed_edges(raw, source, target)
        types = tuple(dict.fromkeys(name.split("-")[end] for name in sources for end in (0, -1)))
        raw = replace(concatenate(parts.values()), types=types, spec=spec)
        graph = request.build(raw, ", ".join(sources))
        refuse_misread_ids(graph.ids, list(files.values()), request.keys)
        return graph

    return request.cached([str(path.resolve()) for path in files.values()], [*files.values()], read)


def _read_relation(name: str, source: object, request: Request) -> RawGraph:
    """The types in the relation's name tell a table's columns apart, as `node_types` does."""
    words = name.split("-")
    typed = request.keys.changed(relations=None, node_types=[words[0], words[-1]])
    if not isinstance(source, Path):
        from pgl_dist.data.readers.objects import from_object

        where = f"the table of {name}"
        if all(is_object("dataset", one) for one in (request.relations or {}).values()):
            request.refuse_unused(where, *EDGE_KEYS, "relations", *TABLE_KEYS)
        return from_object(source, where, replace(request, keys=typed).edge_keys)
    if format_of(source, request.keys.format).read is read_edge_list:
        request = replace(request, keys=typed.changed(dataset=str(source)))
    return _read([source], request)


def _read(paths: list[Path], request: Request) -> RawGraph:
    keys = request.edge_keys
    form = format_of(paths[0], keys.format)
    request.refuse_unused(
        f"{paths[0]}, {form.title}", *EDGE_KEYS, "format", "relations", *form.keys
    )
    if form.read is not read_edge_list:
        note(f"{paths[0]}: read as {form.title}.")
    if len(paths) == 1 and not (form.read is read_edge_list and _in_partition(paths[0], keys)):
        return form.read(paths[0], keys)
    note(f"{keys.dataset}: {counted(len(paths), 'part')} of one graph.")
    if form.read is read_edge_list:
        return read_parts(paths, keys)
    from pgl_dist.data.readers.objects import read_array_parts, read_edge_array

    if form.read is read_edge_array:
        return read_array_parts(paths, keys)
    with phase("Reading the parts", len(paths)) as progress:
        return concatenate(form.read(path, keys) for path in progress.counting(paths))


def _in_partition(path: Path, keys: DataKeys) -> bool:
    """Whether it was found in a key=value folder, which then is one of its columns."""
    return "=" in path.parent.name and path != Path(keys.dataset or "").expanduser()
