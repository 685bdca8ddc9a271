"""Exact inference, one layer at a time, in runs of nodes that are small enough to hold."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from pgl_dist.devices.memory import host_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.layouts import Layout, WritableRows
from pgl_dist.models.gnn.neighbor_sum import aggregate_inputs, aggregated_width
from pgl_dist.models.gnn.network import Network, Outputs
from pgl_dist.models.gnn.node_rows import ArrayRows, held_width, holds_sparse_rows
from pgl_dist.models.gnn.sparse_rows import model_input
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.neighbors import ALL
from pgl_dist.storage.chunks import Rows

RUN_BYTES = 1 << 26
_BYTES_AN_ARC = 64  # its numbers, and a few attention heads
_SHARE_FOR_DEEP_RUNS = 0.25  # of the host's memory


def even_runs(costs: np.ndarray, group: Group) -> list[slice]:
    """Slices of about RUN_BYTES that cover the items. All ranks get as many, so some are empty."""
    before = np.cumsum(costs, dtype=np.int64) - costs
    starts = np.flatnonzero(np.diff(before // RUN_BYTES, prepend=-1)).tolist()
    most = max(group.gather_json(len(starts)))
    ends = starts + [len(costs)] * (most + 1 - len(starts))
    return [slice(start, stop) for start, stop in pairwise(ends)]


def read_runs(source: Rows, count: int, group: Group) -> list[slice]:
    """The slices in which to read `count` rows."""
    return even_runs(np.full(count, 4 * source.shape[1]), group)


def summed_inputs(config: GnnKeys, block: Block, source: Rows, threads: int) -> np.ndarray:
    """The first layer's aggregate. Rows of an array are summed where they lie, and not copied."""
    if isinstance(source, ArrayRows):
        return aggregate_inputs(config, block, source.array, block.rows, threads)
    return aggregate_inputs(config, block, source.read(block.rows), None, threads)


class Inference:
    """Every rank calls each method."""

    def __init__(self, layout: Layout, group: Group, threads: int) -> None:
        self._layout, self._group, self._threads = layout, group, threads

    def preprocessed(self, config: GnnKeys) -> WritableRows:
        """The first layer's aggregate for every node, over all of its neighbours."""
        features = self._layout.features
        width = aggregated_width(config, features.shape[1])

        def compute(rows: np.ndarray) -> np.ndarray:
            return summed_inputs(config, self._block(rows), features, self._threads)

        return self._fill(width, self._runs(features.shape[1] + width), compute)

    def run(self, model: Network) -> Outputs[Rows]:
        """The model's outputs for every node."""
        if not model.layer_wise:
            filled = self._fill(model.out_size, self._deep_runs(model), partial(self._deep, model))
            return Outputs(filled, filled)

        def apply(number: int, source: Rows) -> Rows:
            width = model.widths[number]
            runs = self._runs(held_width(source) + width)
            sums_first = len(runs) > 1 and not holds_sparse_rows(source)
            compute = partial(self._layer, model, number, source, sums_first)
            return self._fill(width, runs, compute)

        return model.through_layers(self._layout.features, apply)

    def _layer(
        self, model: Network, number: int, source: Rows, sums_first: bool, rows: np.ndarray
    ) -> np.ndarray:
        config = model.config
        block = self._block(rows) if number < config.graph_layers else None
        if block is None:
            x = source.read(rows)
        elif number == 0 and sums_first and config.sums_inputs_ahead:
            x, block = summed_inputs(config, block, source, self._threads), None
        else:
            x = source.read(block.rows)
        if not len(rows):
            return np.empty((0, model.widths[number]), np.float32)
        with import_paddle().no_grad():
            given = model_input(x, block.rows) if block else x
            return model.ops.array(model.layer(number, block, given))

    def _deep(self, model: Network, rows: np.ndarray) -> np.ndarray:
        """All layers at once, on the whole k-hop neighbourhood of `rows`."""
        blocks = [self._block(rows)]
        while len(blocks) < model.config.graph_layers:
            blocks.insert(0, self._block(blocks[0].rows))
        x = self._layout.features.read(blocks[0].rows)
        if not len(rows):
            return np.empty((0, model.out_size), np.float32)
        with import_paddle().no_grad():
            return model.ops.array(model.outputs(blocks, x).final)

    def _deep_runs(self, model: Network) -> list[slice]:
        """Slices as large as the memory allows, since neighbourhoods of many hops overlap."""
        layout, config = self._layout, model.config
        row_bytes = 4 * (model.in_size + config.hidden_size * config.num_layers)
        allowed = host_memory() * _SHARE_FOR_DEEP_RUNS / self._group.local_size
        whole = layout.num_nodes * row_bytes + layout.num_arcs * _BYTES_AN_ARC
        # The degree of an average neighbour, which hubs make larger than the mean degree.
        counts = layout.own_arc_counts + 1.0
        growth = float(counts @ counts) / max(float(counts.sum()), 1)
        reached = counts * growth ** min(config.graph_layers - 1, 16)
        shares = (reached * (row_bytes + _BYTES_AN_ARC) / allowed).clip(max=1) * (whole > allowed)
        return even_runs(np.ceil(shares * RUN_BYTES).astype(np.int64), self._group)

    def _block(self, rows: np.ndarray) -> Block:
        layout = self._layout
        return layout.sample(rows, ALL, 0).block(layout.in_degree, layout.out_degree)

    def _runs(self, columns: int) -> list[slice]:
        layout = self._layout
        # A run reads a row for each arc at most, and never more rows than the graph has.
        small = 4 * columns * layout.num_nodes <= RUN_BYTES
        arc_bytes = _BYTES_AN_ARC + (0 if small else 4 * columns)
        return even_runs((layout.own_arc_counts.astype(np.int64) + 1) * arc_bytes, self._group)

    def _fill(
        self, width: int, runs: list[slice], compute: Callable[[np.ndarray], np.ndarray]
    ) -> WritableRows:
        filled = self._layout.new_rows(width)
        for run in runs:
            rows = self._layout.own_rows[run]
            filled.write(rows, compute(rows))
        filled.seal()
        return filled
