"""The features of a graph that has grown: its old rows, and later ones that come over them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.by_node import ByNode, NodeData
from pgl_dist.data.nodes.files import read_node_data, refuse_other_kind
from pgl_dist.data.nodes.join import attach, make_blank
from pgl_dist.data.spelling import refuse_lost_zeros
from pgl_dist.errors import UserError
from pgl_dist.graph.features import (
    FeatureColumns,
    FeatureTable,
    columns_of,
    compact,
    is_sparse,
    stack_rows,
)
from pgl_dist.graph.graph import Graph


def read_later_features(source: Any, graph: Graph, node_type: str | None) -> ByNode:
    """By the graph's spec. Ids without a type have `node_type`, unless the spec names one."""
    values = {"label_type": node_type, **graph.spec.get("features", {})}
    tables = graph.feature_columns.tables if graph.feature_columns else ()
    if tables and tables[0].node_type and not isinstance(source, Mapping):
        source = {node_type: source}
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
    texts = [name for table in tables if table.names is not None for name in table.texts]
    keys = check_keys(DataKeys, {**values, "category_columns": texts or None}, "features")
    types = graph.types.names if graph.types else ()
    features = read_node_data({"features": source}, keys, types).features
    assert features is not None
    if features.node_type:
        refuse_other_kind(features, features.node_type, types)
    refuse_lost_zeros(features.ids, graph.ids, features.where)
    return features


def with_later_features(graph: Graph, old: Graph, rows: np.ndarray, later: ByNode | None) -> Graph:
    """`graph` has no features yet, and `rows` is its row for each of `old`."""
    if old.feature_matrix is None:
        return attach(graph, NodeData(later))
    columns = columns_of(old.feature_matrix, old.feature_columns)
    tables, texts = columns.tables, sum(len(table.texts) for table in columns.tables)
    matrices, codes = [old.feature_matrix], [columns.codes[:, :texts]]
    places = np.full(graph.num_nodes, -1)  # among the stacked rows, whose last is blank
    places[rows] = np.arange(len(rows))
    if later:
        values, theirs = _in_order_of(tables, later)
        tables, codes = _with_all_categories(columns, theirs)
        matrices.append(values.astype(np.float32))
        own = graph.ids.rows_of(later.ids)
        places[own[own >= 0]] = len(rows) + np.flatnonzero(own >= 0)
    matrices.append(np.zeros((1, matrices[0].shape[1]), np.float32))
    matrix = compact(stack_rows(matrices)[places])
    by_node = np.concatenate([*codes, np.full((1, texts), -1, np.int32)])[places]
    if graph.types and tables[0].node_type:
        kinds = [table.node_type for table in tables]
        table_of = np.array([kinds.index(name) for name in graph.types.names], np.int32)
        by_node = np.column_stack([by_node, table_of[graph.types.values]])
    joined = FeatureColumns.of(tables, by_node)
    if not is_sparse(matrix):
        make_blank(matrix, np.flatnonzero(places < 0), joined)
    return replace(graph, feature_matrix=matrix, feature_columns=joined)


def _in_order_of(tables: tuple[FeatureTable, ...], later: ByNode) -> tuple[Any, FeatureColumns]:
    """The values and the columns of `later`, whose header may have another order."""
    columns = columns_of(later.values, later.columns)
    if list(map(_title_sets, tables)) != list(map(_title_sets, columns.tables)):
        raise UserError(
            f"{later.where}: it has the columns {_titles(columns.tables[0])}, and the run's "
            f"features have {_titles(tables[0])}. Give the same ones."
        )
    numbers: list[int] = []
    texts: list[int] = []
    ordered = []
    for own, theirs in zip(tables, columns.tables, strict=True):
        first_number, first_text = len(numbers), len(texts)
        places = {title: place for place, title in enumerate(_titles(theirs))}
        numbers += [first_number + places[title] for title in _titles(own)[: own.width]]
        texts += [first_text + list(theirs.texts).index(name) for name in own.texts]
        ordered.append(
            replace(theirs, names=own.names, texts={k: theirs.texts[k] for k in own.texts})
        )
    return later.values[:, numbers], FeatureColumns(tuple(ordered), columns.codes[:, texts])


def _titles(table: FeatureTable) -> list[str]:
    return [*(table.names or map(str, range(1, table.width + 1))), *table.texts]


def _title_sets(table: FeatureTable) -> tuple[set[str], set[str]]:
    return set(_titles(table)), set(table.texts)


def _with_all_categories(
    first: FeatureColumns, second: FeatureColumns
) -> tuple[tuple[FeatureTable, ...], list[np.ndarray]]:
    """Tables that list the categories of both, and the codes of each in those tables."""
    count = sum(len(table.texts) for table in first.tables)
    codes = [first.codes[:, :count].copy(), second.codes[:, :count].copy()]
    tables, column = [], 0
    for pair in zip(first.tables, second.tables, strict=True):
        texts = {}
        for name in pair[0].texts:
            texts[name] = sorted({*pair[0].texts[name], *pair[1].texts[name]})
            place = {text: number for number, text in enumerate(texts[name])}
            for table, own in zip(pair, codes, strict=True):
                # One past the last stands for the rare ones, and -1 for a blank.
                recoded = np.array([*map(place.get, table.texts[name]), len(place), -1])
                own[:, column] = recoded[own[:, column]]
            column += 1
        tables.append(replace(pair[0], texts=texts))
    return tuple(tables), codes
