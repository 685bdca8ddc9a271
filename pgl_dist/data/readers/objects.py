"""Graphs that are Python objects or .npy files. A library is recognised without importing it."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.matrices import feature_rows, from_matrix, label_rows, read_npy, with_weights
from pgl_dist.data.nodes.mappings import mapped_labels
from pgl_dist.data.notes import note
from pgl_dist.data.parts import concatenate
from pgl_dist.data.raw import RawGraph, as_ids, coded, coded_texts
from pgl_dist.data.readers.edge_list import edges_of
from pgl_dist.data.tabular.frames import as_arrow, is_frame
from pgl_dist.data.tabular.times import read_times
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import from_numbers
from pgl_dist.progress import phase

_NODE_COLUMN = "node"


def is_table(source: object) -> bool:
    """Whether it has columns to choose from."""
    return isinstance(source, np.ndarray | list | tuple) or is_frame(source)


def is_networkx(source: object) -> bool:
    return _is(source, "networkx", "Graph")


def from_object(source: Any, where: str, keys: DataKeys) -> RawGraph:
    if is_networkx(source):
        are_integers = all(isinstance(node, Integral) for node in source)
        return _with_id_type(from_networkx(source, where, keys), are_integers)
    if _is(source, "pgl", "Graph"):
        return _with_id_type(_from_pgl(source, where, keys), True)
    if hasattr(source, "tocoo"):
        return _with_id_type(from_matrix(source, where, keys), True)
    if not is_table(source):
        raise UserError(
            f"A {type(source).__name__} cannot be loaded as a graph. Give a name or a path, an "
            "array or a list of edges, a SciPy matrix, a pandas, Polars or Arrow table, a "
            "NetworkX graph or a pgl.Graph."
        )
    from pgl_dist.data.tabular.columnar import ArrowTable

    if isinstance(source, np.ndarray | list | tuple):
        table = ArrowTable.of_columns(_columns(source, where, keys), where)
    elif hasattr(source, "iloc"):
        table = ArrowTable.of_frame(source, where)
    else:
        table = ArrowTable(as_arrow(source), where)
    return edges_of(table, keys)


def _with_id_type(raw: RawGraph, are_integers: bool) -> RawGraph:
    return replace(raw, spec={**raw.spec, "integer_ids": [are_integers] * 2})


def node_attributes(graph: Any, keys: DataKeys) -> pa.Table | None:
    """Those of a NetworkX graph as a table of features, without the one that `label_column` names.

    None if it has none but names.
    """
    from pgl_dist.data.tabular.columnar import to_arrow

    names = dict.fromkeys(name for _, data in graph.nodes(data=True) for name in data)
    columns = {}
    for name in names:
        values = [value for _, value in graph.nodes(data=name)]
        is_own_name = all(isinstance(v, str) for v in values) and len(set(values)) == len(values)
        is_wanted = str(name) in (keys.feature_columns or ()) or not is_own_name
        if not is_wanted or str(name) in (str(keys.label_column), _NODE_COLUMN):
            continue
        try:
            columns[str(name)] = to_arrow([list(v) if isinstance(v, tuple) else v for v in values])
        except (TypeError, ValueError):  # an attribute may be any object, such as an image
            note(f"The node attribute '{name}' is neither numbers nor text, so it is no feature.")
    return pa.table({_NODE_COLUMN: as_ids(graph, "the graph"), **columns}) if columns else None


def read_edge_array(path: Path, keys: DataKeys) -> RawGraph:
    return from_object(read_npy(path), str(path), keys)


def read_array_parts(paths: Sequence[Path], keys: DataKeys) -> RawGraph:
    """Only a part of more than three edges shows whether edges are rows or columns."""
    shapes = {path: read_npy(path).shape for path in paths}
    filled = [path for path in paths if 0 not in shapes[path]] or paths
    in_columns = not keys.columns and all(shapes[path][:-1] == (2,) for path in filled)
    in_columns = in_columns and any(shapes[path][1] > 3 for path in filled)

    def read(path: Path) -> RawGraph:
        return from_object(read_npy(path).T if in_columns else read_npy(path), str(path), keys)

    with phase("Reading the parts", len(filled)) as progress:
        return concatenate(map(read, progress.counting(filled)))


def from_networkx(graph: Any, where: str, keys: DataKeys) -> RawGraph:
    ids = as_ids(graph, where)
    if len(set(map(str, graph))) < len(graph):
        raise UserError(f"{where}: two nodes are the same as text, as 1 and '1' are. Rename one.")
    place = {node: index for index, node in enumerate(graph)}
    default = graph.graph.get("edge_default", {}).get("weight")
    edges = list(graph.edges(data="weight", default=default))
    sources, targets = (np.array([place[edge[k]] for edge in edges], np.int32) for k in (0, 1))
    weights = [edge[2] for edge in edges]
    listed = np.arange(len(edges))
    if len(set(keys.node_types or ())) == 2 and len(both := np.intersect1d(sources, targets)):
        raise UserError(
            f"{where}: node_types gives each end of an edge a type, but the node "
            f"'{ids[int(both[0])]}' stands at both ends. Give a list or a table of edges, in which "
            f"each is in the order {keys.node_types}."
        )
    if keys.directed and not graph.is_directed():  # its edges have no order: each goes both ways
        back = np.flatnonzero(sources != targets)
        sources, targets = np.append(sources, targets[back]), np.append(targets, sources[back])
        weights += [weights[edge] for edge in back]
        listed = np.append(listed, back)
    raw = RawGraph(coded(sources, ids), coded(targets, ids), directed=graph.is_directed())
    if keys.relation_column not in (None, "none"):
        relations = _edge_attribute(graph, keys.relation_column, "relation_column", where)
        raw = replace(raw, relations=relations.take(from_numbers(listed)))
    if keys.time_column is not None:
        times = _edge_attribute(graph, keys.time_column, "time_column", where)
        seconds, order = read_times(times, f"{where}, '{keys.time_column}'", keys.date_order)
        raw = replace(raw, times=seconds[listed], spec={"date_order": order})
    if any(weight is not None for weight in weights):
        if keys.weighted is not False:
            raw = with_weights(raw, [1 if weight is None else weight for weight in weights], where)
    elif keys.weighted:
        raise UserError(
            f"{where}: weighted=true needs the edge attribute `weight`, and none has it."
        )
    if keys.label_column is not None:
        known = sorted({str(name) for _, data in graph.nodes(data=True) for name in data})
        if (name := str(keys.label_column)) not in known:
            raise UserError(
                f"{where}: no node has the attribute '{name}' that label_column names."
                f"{suggestion(name, known)} The attributes are: {', '.join(known) or 'none'}."
            )
        raw = replace(raw, labels=mapped_labels(dict(graph.nodes(data=name)), where, keys))
    return raw


def _edge_attribute(graph: Any, name: str | int, key: str, where: str) -> pa.Array:
    values = []
    for source, target, value in graph.edges(data=str(name)):
        if value is None:
            raise UserError(
                f"{where}: the edge from '{source}' to '{target}' lacks the attribute '{name}' "
                f"that {key} names. Give it to every edge."
            )
        values.append(str(value).strip())
    return coded_texts(values)


def _is(source: object, module: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def _columns(edges: Any, where: str, keys: DataKeys) -> list[Any]:
    if isinstance(edges, tuple) and edges and all(hasattr(one, "dtype") for one in edges):
        return list(edges)  # (sources, targets)
    if not isinstance(edges, np.ndarray):
        if not all(isinstance(edge, tuple | list | np.ndarray) for edge in edges):
            raise UserError(
                f"{where}: each edge must be (source, target) or (source, target, weight)."
            )
        if len(set(map(len, edges))) > 1:
            raise UserError(f"{where}: the edges differ in length. Give each a weight, or none.")
        if not edges or len(edges[0]) <= 3 or keys.columns:
            return [list(column) for column in zip(*edges, strict=True)]
        edges = np.array(edges, object)
    edges = np.asarray(edges)
    if edges.shape == (2, 3) and edges.dtype.kind in "iu" and keys.weighted is None:
        raise UserError(
            f"{where}: the shape (2, 3) is three edges in columns or two weighted edges in rows. "
            "Set weighted=false for the first, or weighted=true for the second."
        )
    widest_row = 2 if keys.weighted is False else 3
    if edges.ndim == 2 and len(edges) == 2 and edges.shape[1] > widest_row and not keys.columns:
        return list(edges)
    if edges.ndim != 2 or (edges.shape[1] not in (2, 3) and not keys.columns):
        raise UserError(
            f"{where}: it has the shape {edges.shape}, but edges have the shape (edges, 2), "
            "(edges, 3) or (2, edges). Give an adjacency matrix as scipy.sparse.csr_matrix(array)."
        )
    return list(edges.T)


def _from_pgl(graph: Any, where: str, keys: DataKeys) -> RawGraph:
    """pgl holds arcs. The graph is undirected if each has a reverse of the same weight."""
    graph = graph.numpy(inplace=False) if graph.is_tensor() else graph
    count = int(np.ravel(graph.num_nodes)[0])
    sources, targets = np.asarray(graph.edges, np.int64).reshape(-1, 2).T
    raw = RawGraph(from_numbers(sources), from_numbers(targets))
    if "weight" in graph.edge_feat and keys.weighted is not False:
        raw = with_weights(raw, np.reshape(graph.edge_feat["weight"], len(sources)), where)
    elif keys.weighted:
        raise UserError(f"{where}: weighted=true needs edge_feat['weight'], and there is none.")
    weights = np.ones(len(sources)) if raw.weights is None else raw.weights
    forth, back = (np.lexsort((weights, b, a)) for a, b in ((sources, targets), (targets, sources)))
    pairs = ((sources, targets), (targets, sources), (weights, weights))
    directed = not all(np.array_equal(a[forth], b[back]) for a, b in pairs)
    raw = replace(raw, directed=directed, nodes=[from_numbers(np.arange(count, dtype=np.int64))])
    for name, values in graph.node_feat.items():
        if name in ("feat", "feature", "features", "words"):
            raw = replace(raw, features=feature_rows(np.array(values), where))
        elif name in ("label", "labels"):
            raw = replace(raw, labels=label_rows(np.asarray(values), where))
    return raw
