"""GCN, GraphSAGE, GAT and plain layers. Each maps the sources' rows to the destinations'."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgl_dist.config.gnn import GnnKeys
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.gnn.neighbor_sum import Arcs, NeighborSum, keeps_own_row
from pgl_dist.gnn.ops.interface import IDENTITY, Activation, Dropout, Ops, Tensor
from pgl_dist.gnn.sparse_rows import SparseRows
from pgl_dist.sampling.blocks import Block

paddle = import_paddle()

# What a multiply-add costs along an arc, where it costs 1 in a dense product.
_ARC_COST = 8


@dataclass(frozen=True)
class LayerContext:
    """What a layer needs beside its input."""

    ops: Ops
    block: Block | None
    activation: Activation
    attention_dropout: Dropout | None
    # Appends other ranks' rows to this rank's messages, so that there is one for each source.
    exchange: Callable[[Tensor], Tensor] | None

    def affine(
        self,
        x: Tensor | SparseRows,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: Activation = IDENTITY,
        addend: Tensor | None = None,
    ) -> Tensor:
        """Ops.affine, for a layer's own input."""
        if not isinstance(x, SparseRows):
            return self.ops.affine(x, weight, bias, activation, addend)
        out = self.ops.neighbor_sum(weight, x.product, False)
        if addend is not None:
            out = out[: addend.shape[0]] + addend
        plain = bias is None and activation is IDENTITY
        return out if plain else self.ops.activate(out, bias, activation)

    def complete(self, messages: Tensor) -> Tensor:
        return self.exchange(messages) if self.exchange else messages


class ParameterizedLayer(paddle.nn.Layer):  # type: ignore[name-defined]
    def constant(self, size: int, value: float) -> Tensor:
        return self._parameter(np.full(size, value))

    def glorot(
        self, random: np.random.Generator, rows: int, columns: int, stacked: int = 1
    ) -> Tensor:
        bound = np.sqrt(6 / (rows + columns))
        return self._parameter(random.uniform(-bound, bound, (stacked * rows, columns)))

    def _parameter(self, values: np.ndarray) -> Tensor:
        zeros = paddle.nn.initializer.Constant(0.0)
        parameter = self.create_parameter(values.shape, dtype="float32", default_initializer=zeros)
        parameter.set_value(values.astype(np.float32))
        return parameter


class PlainLayer(ParameterizedLayer):
    def __init__(
        self, in_size: int, out_size: int, biased: bool, random: np.random.Generator
    ) -> None:
        super().__init__()
        self.weight = self.glorot(random, in_size, out_size)
        self.bias = self.constant(out_size, 0) if biased else None

    def forward(self, x: Tensor, context: LayerContext) -> Tensor:
        return context.affine(x, self.weight, self.bias, context.activation)


class SumLayer(ParameterizedLayer):
    """GCN, and GraphSAGE with the mean or the gcn aggregator.

    With the mean, the upper half of `weight` is for a node's own row. Without a block, the input
    is taken to be aggregated already.
    """

    def __init__(
        self,
        config: GnnKeys,
        in_size: int,
        out_size: int,
        biased: bool,
        random: np.random.Generator,
    ) -> None:
        super().__init__()
        self._config, self._sizes, self._beside = config, (in_size, out_size), keeps_own_row(config)
        self.weight = self.glorot(random, in_size, out_size, 1 + self._beside)
        self.bias = self.constant(out_size, 0) if biased else None

    def forward(self, x: Tensor, context: LayerContext) -> Tensor:
        ops = context.ops
        if context.block is None:
            return context.affine(x, self.weight, self.bias, context.activation)
        terms = NeighborSum.of(self._config, context.block)
        if not isinstance(x, SparseRows) and not self._transforms_first(terms.arcs, context):
            summed = ops.neighbor_sum(context.complete(x), terms, self._beside)
            return ops.affine(summed, self.weight, self.bias, context.activation)
        own, others = paddle.split(self.weight, 2) if self._beside else (None, self.weight)
        summed = ops.neighbor_sum(context.complete(context.affine(x, others)), terms, False)
        if own is None:
            return ops.activate(summed, self.bias, context.activation)
        return context.affine(x, own, self.bias, context.activation, summed)

    def _transforms_first(self, arcs: Arcs, context: LayerContext) -> bool:
        in_size, out_size = self._sizes
        if context.exchange:  # all ranks must choose alike, and narrow messages cost least to send
            return out_size < in_size
        saved = _ARC_COST * len(arcs.sources) * (in_size - out_size)
        return saved > (arcs.num_sources - arcs.num_destinations) * in_size * out_size


class PoolLayer(ParameterizedLayer):
    """GraphSAGE with the pool aggregator: the largest of the neighbours' transformed rows."""

    def __init__(
        self, in_size: int, out_size: int, pooled: int, biased: bool, random: np.random.Generator
    ) -> None:
        super().__init__()
        self.weight = self.glorot(random, in_size, out_size)
        self.pool_weight = self.glorot(random, in_size, pooled)
        self.pool_bias = self.constant(pooled, 0)
        self.neighbor_weight = self.glorot(random, pooled, out_size)
        self.bias = self.constant(out_size, 0) if biased else None

    def forward(self, x: Tensor, context: LayerContext) -> Tensor:
        ops = context.ops
        assert context.block is not None
        messages = context.affine(x, self.pool_weight, self.pool_bias, Activation(relu=True))
        pooled = ops.neighbor_max(context.complete(messages), Arcs.of(context.block))
        others = ops.affine(pooled, self.neighbor_weight)
        return context.affine(x, self.weight, self.bias, context.activation, others)


class AttentionLayer(ParameterizedLayer):
    """GAT. Each node also attends to itself. Heads lie side by side, unless they are `averaged`."""

    def __init__(
        self,
        in_size: int,
        out_size: int,
        heads: int,
        averaged: bool,
        biased: bool,
        random: np.random.Generator,
    ) -> None:
        super().__init__()
        width = out_size if averaged else out_size // heads
        self.weight = self.glorot(random, in_size, heads * width)
        self.attention = self.glorot(random, width, 2, heads)  # as a source, as a destination
        self.bias = self.constant(out_size, 0) if biased else None
        head_of_column = np.repeat(np.eye(heads, dtype=np.float32), width, axis=0)
        self._head_of_column = paddle.to_tensor(head_of_column[:, None, :])
        mean = np.tile(np.eye(width, dtype=np.float32) / heads, (heads, 1))
        self._mean = paddle.to_tensor(mean) if averaged and heads > 1 else None

    def forward(self, x: Tensor, context: LayerContext) -> Tensor:
        ops = context.ops
        assert context.block is not None
        values = context.complete(context.affine(x, self.weight))
        scores = ops.affine(values, (self.attention.unsqueeze(2) * self._head_of_column).flatten(1))
        out = ops.attend(values, scores, Arcs.with_loops(context.block), context.attention_dropout)
        if self._mean is None:
            return ops.activate(out, self.bias, context.activation)
        return ops.affine(out, self._mean, self.bias, context.activation)
