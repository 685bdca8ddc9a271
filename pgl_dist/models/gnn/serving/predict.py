"""Applies a finished run's model to a graph: to all of its nodes, or to a few.

A few are scored from their k-hop neighbourhoods, at a cost that does not grow with the graph.
"""

import os
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from pgl_dist.config.data import DataKeys
from pgl_dist.config.user_models import ModelSource
from pgl_dist.data.nodes.files import read_nodes
from pgl_dist.devices.choose import choose_device
from pgl_dist.devices.host import default_threads
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import paddle_state_restored
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts, to_numbers
from pgl_dist.graph.features import Matrix, dense
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.gnn.arc_sets import sets_to_predict_on
from pgl_dist.models.gnn.features.fit import refuse_new_categories
from pgl_dist.models.gnn.features.schema import FeatureSchema, NodeInputs, encode
from pgl_dist.models.gnn.features.vectors import VECTORS_FILE, carried_vectors, inward
from pgl_dist.models.gnn.inference import Inference
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.layouts import ReplicatedLayout
from pgl_dist.models.gnn.serving.new_data import load_new_data
from pgl_dist.models.gnn.sparse_rows import model_input
from pgl_dist.runs.predictions import Kind, Predictions
from pgl_dist.runs.run import Run
from pgl_dist.sampling.blocks import Block, arcs_into
from pgl_dist.storage.array_files import map_array

# For more nodes than this, layer-wise inference on the whole graph takes less memory.
_MOST_NODES_BY_NEIGHBORHOOD = 20_000


@paddle_state_restored()
def predict(
    run: Run,
    source: object,
    nodes: object,
    keys: Mapping[str, Any],
    device: str,
    factory: ModelSource | None,
) -> Predictions:
    """See `Run.predict`."""
    from pgl_dist.models.gnn.learner import load_model

    if device not in ("auto", "cpu", "gpu"):
        raise UserError(f"device is {device!r}. Give auto, cpu or gpu.")
    group = Group(choose_device(device))
    model = load_model(run, group.device, default_threads(), factory)
    kind, names = output_kind(run, model.config)
    schema = FeatureSchema.of_run(run)
    graph = load_new_data(run, schema, source, keys)
    if model.config.edge_sets:
        model.arc_sets = sets_to_predict_on(graph, model.config.edge_sets)

    def inputs(rows: np.ndarray | None) -> Matrix:
        raw = _node_inputs(run, schema, graph, rows)
        matrix = encode(schema, raw)
        refuse_new_categories(schema, raw)
        return matrix if model.config.built_in else dense(matrix)

    rows = None if nodes is None else _chosen_rows(run, graph, nodes)
    if rows is None or len(rows) > _MOST_NODES_BY_NEIGHBORHOOD:
        encoded = replace(graph, feature_matrix=inputs(None), labels=None)
        layout = ReplicatedLayout(encoded, group, default_threads())
        table: Any = Inference(layout, group, default_threads()).run(model).final
        outputs = table.array if rows is None else table.array[rows]
    elif not len(rows):
        outputs = np.empty((0, model.out_size), np.float32)
    else:
        distinct, places = np.unique(rows, return_inverse=True)
        blocks = exact_blocks(graph, distinct, model.config.graph_layers)
        x = model_input(inputs(blocks[0].rows), blocks[0].rows)
        with import_paddle().no_grad():
            outputs = model.ops.array(model.outputs(blocks, x).final)[places]
    ids = graph.ids if rows is None else graph.ids.take(rows)
    if len(lost := np.flatnonzero(~np.isfinite(outputs).all(axis=1))):
        raise UserError(
            f"The model has no answer for '{ids[int(lost[0])]}': it or a neighbour has a feature "
            "or a weight far beyond those of training. Write NaN for a value that is missing."
        )
    if kind in ("class", "classes"):
        outputs = expit(outputs) if kind == "classes" else softmax(outputs, axis=1)
    return Predictions(ids, outputs, kind, names)


def _node_inputs(
    run: Run, schema: FeatureSchema, graph: Graph, rows: np.ndarray | None
) -> NodeInputs:
    """For `rows` of the graph, or for all of them."""
    matrix, columns = graph.feature_matrix, graph.feature_columns
    if rows is None:
        rows = graph.nodes
    elif matrix is not None:
        matrix, columns = matrix[rows], columns and columns.take(rows)

    def old_rows(rows: np.ndarray) -> np.ndarray:
        return find_rows(run.ids, graph.ids.take(rows))

    vectors = None
    if schema.vectors:
        vectors = carried_vectors(map_array(run.file(VECTORS_FILE), None), old_rows, graph, rows)
        matrix, columns = None, None
    elif schema.tables[0].from_run and run.graph and _lacks_vectors_of(run.graph, graph):
        matrix = carried_vectors(dense(run.graph.feature_matrix), old_rows, graph, rows)
        columns = None
    degrees = arc_counts(graph, rows) if schema.degrees else None
    return NodeInputs(len(rows), matrix, columns, degrees, vectors)


def _lacks_vectors_of(trained: Graph, graph: Graph) -> bool:
    """A run that was trained again has other axes, so its vectors mean nothing to the model."""
    ours = {source.identity for source in trained.source_runs}
    return graph.feature_matrix is None or any(s.identity not in ours for s in graph.source_runs)


def _chosen_rows(run: Run, graph: Graph, nodes: object) -> np.ndarray:
    if isinstance(nodes, Integral):
        raise UserError(f"nodes takes a list of ids, or a file of them. Give nodes=[{nodes}].")
    source = Path(nodes).expanduser() if isinstance(nodes, str | os.PathLike) else nodes
    keys = DataKeys(encoding=run.config.get("encoding"), exact_ids=not graph.ids.are_integers)
    wanted = NodeIds(read_nodes(source, keys))
    rows = find_rows(graph.ids, wanted)
    if (kind := run.config.get("label_type")) and len(bare := np.flatnonzero(rows < 0)):
        typed = from_texts(f"{kind}:{name}" for name in wanted.take(bare))
        rows[bare] = find_rows(graph.ids, NodeIds(typed))
    if len(missing := np.flatnonzero(rows < 0)):
        more = f", nor {len(missing) - 1:,} more of those given" if len(missing) > 1 else ""
        raise UserError(
            f"The graph has no node {wanted[int(missing[0])]!r}{more}. Its ids begin with "
            f"{graph.ids[0]!r}. To score a new node, give a graph that has it, with its edges and "
            "its features."
        )
    return rows


def output_kind(run: Run, config: GnnKeys) -> tuple[Kind, tuple[str, ...]]:
    """The kind of the model's outputs, and their names."""
    if config.learns_from_edges:
        return "embedding", ()
    labels = run.labels
    if labels is None:
        raise UserError(f"The run {run.path} has lost its labels.npz. Restore it from a copy.")
    if labels.numeric:
        return "targets", labels.classes
    return ("classes" if labels.multi_label else "class"), labels.classes


def exact_blocks(graph: Graph, rows: np.ndarray, hops: int) -> list[Block]:
    """With every neighbour, from the input layer to the distinct `rows`."""
    reverse, blocks = inward(graph), []
    for _ in range(hops):
        offsets, places = arcs_into(reverse.offsets, rows)
        ends = np.concatenate([rows, reverse.neighbors[places]])
        _, first, numbers = np.unique(ends, return_index=True, return_inverse=True)
        order = np.argsort(first)  # which puts the destinations first
        sources = np.argsort(order).astype(np.int32)[numbers[len(rows) :]]
        reached = ends[first[order]].astype(np.int32)
        weights = None if reverse.weights is None else reverse.weights[places]
        degrees = _summed_weights(reverse, rows), _summed_weights(graph, reached)
        blocks.append(Block(offsets, sources, weights, reached, *degrees))
        rows = reached
    return blocks[::-1]


def arc_counts(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """[len(rows), 2]: the number of arcs into each row, and out of it."""
    return np.column_stack([g.offsets[rows + 1] - g.offsets[rows] for g in (inward(graph), graph)])


def find_rows(ids: NodeIds, wanted: NodeIds) -> np.ndarray:
    """The row of each id, or -1. Rows follow the sorted ids, so a few are found by bisection."""
    if len(wanted) > len(ids) // 100 + 100:
        return ids.rows_of(wanted.values)
    if ids.are_integers:
        numbers = [int(name) if name.removeprefix("-").isdecimal() else 0 for name in wanted]
        sought = np.array([number if abs(number) < 2**63 else 0 for number in numbers], np.int64)
        rows = np.searchsorted(to_numbers(ids.values), sought)
    else:
        rows = np.array([bisect_left(ids, name) for name in wanted], np.int64)
    rows = rows.clip(max=len(ids) - 1).astype(np.int32)
    missed = np.flatnonzero([a != b for a, b in zip(ids.take(rows), wanted, strict=True)])
    if len(missed):
        rows[missed] = ids.rows_of(wanted.take(missed).values)
    return rows


def _summed_weights(graph: Graph, rows: np.ndarray) -> np.ndarray:
    counts = graph.offsets[rows + 1] - graph.offsets[rows]
    if graph.weights is None:
        return counts.astype(np.float32)
    weights = graph.weights[arcs_into(graph.offsets, rows)[1]]
    owners = np.repeat(np.arange(len(rows)), counts)
    return np.bincount(owners, weights, len(rows)).astype(np.float32)
