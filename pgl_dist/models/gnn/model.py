"""The built-in models: GCN, GraphSAGE, GAT and plain layers, their norms, and a stack of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.reduce import all_reduce_tensor
from pgl_dist.models.gnn.blocks import Blocks, TensorBlock
from pgl_dist.models.gnn.keys import Aggregation, GnnKeys
from pgl_dist.models.gnn.neighbor_sum import keeps_own_row
from pgl_dist.models.gnn.ops.interface import IDENTITY, Activation, Dropout, Ops, Tensor
from pgl_dist.models.gnn.sparse_rows import SparseRows
from pgl_dist.sampling.keys import generator, stream_key

paddle = import_paddle()

_EPSILON = 1e-5
_MOMENTUM = 0.1


@dataclass(frozen=True)
class LayerContext:
    """What a layer needs beside its input."""

    ops: Ops
    block: TensorBlock | None
    activation: Activation = IDENTITY
    attention_dropout: Dropout | None = None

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

    With `own_row`, the upper half of `weight` is for a node's own row. Without a block, the input
    is taken to be aggregated already.
    """

    def __init__(
        self,
        kind: Aggregation,
        own_row: bool,
        in_size: int,
        out_size: int,
        biased: bool,
        random: np.random.Generator,
    ) -> None:
        super().__init__()
        self._kind, self._own_row, self._sizes = kind, own_row, (in_size, out_size)
        self.weight = self.glorot(random, in_size, out_size, 1 + own_row)
        self.bias = self.constant(out_size, 0) if biased else None

    def forward(self, x: Tensor, context: LayerContext) -> Tensor:
        ops, block = context.ops, context.block
        if block is None:
            return context.affine(x, self.weight, self.bias, context.activation)
        if not isinstance(x, SparseRows) and not block.transforms_first(*self._sizes):
            summed = block.aggregate(x, self._kind, self._own_row)
            return ops.affine(summed, self.weight, self.bias, context.activation)
        own, others = paddle.split(self.weight, 2) if self._own_row else (None, self.weight)
        summed = block.aggregate(context.affine(x, others), self._kind)
        if own is None:
            return ops.activate(summed, self.bias, context.activation)
        return context.affine(x, own, self.bias, context.activation, summed)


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
        pooled = context.block.max(messages)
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
        own_row: bool = False,
    ) -> None:
        super().__init__()
        width = out_size if averaged else out_size // heads
        self.weight = self.glorot(random, in_size, heads * width)
        self.attention = self.glorot(random, width, 2, heads)  # as a source, as a destination
        self.bias = self.constant(out_size, 0) if biased else None
        self.own_weight = self.glorot(random, in_size, out_size) if own_row else None
        head_of_column = np.repeat(np.eye(heads, dtype=np.float32), width, axis=0)
        self._head_of_column = paddle.to_tensor(head_of_column[:, None, :])
        mean = np.tile(np.eye(width, dtype=np.float32) / heads, (heads, 1))
        self._mean = paddle.to_tensor(mean) if averaged and heads > 1 else None

    def forward(self, x: Tensor, context: LayerContext) -> Tensor:
        ops = context.ops
        assert context.block is not None
        attention = (self.attention.unsqueeze(2) * self._head_of_column).flatten(1)
        values = context.affine(x, self.weight)
        out = context.block.attend(values, attention, context.attention_dropout)
        if self._mean is not None:
            out = ops.affine(out, self._mean)
        if self.own_weight is None:
            return ops.activate(out, self.bias, context.activation)
        return context.affine(x, self.own_weight, self.bias, context.activation, out)


class SetLayer(ParameterizedLayer):
    """Adds a term for each edge set to another layer's output, as in R-GCN.

    The other layer's weights serve all relations, so these start at zero and learn what differs.
    """

    def __init__(self, sets: int, in_size: int, out_size: int) -> None:
        super().__init__()
        weights = [self._parameter(np.zeros((in_size, out_size))) for _ in range(sets)]
        self.weights = paddle.nn.ParameterList(weights)

    def forward(self, x: Tensor | SparseRows, out: Tensor, context: LayerContext) -> Tensor:
        ops, block = context.ops, context.block
        assert block is not None
        x = x if isinstance(x, SparseRows) else block.complete(x)
        for weight, arcs in zip(self.weights, block.by_set(), strict=True):
            if isinstance(x, SparseRows):
                out = out + arcs.sum(block.complete(context.affine(x, weight)))
            else:
                out = ops.affine(arcs.sum(x), weight, addend=out)
        return ops.activate(out, None, context.activation)


class LayerNorm(ParameterizedLayer):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.gain, self.shift = self.constant(size, 1), self.constant(size, 0)

    def forward(self, x: Tensor, ops: Ops, activation: Activation, training: bool) -> Tensor:
        return ops.activate(ops.layer_norm(x, self.gain), self.shift, activation)


class BatchNorm(ParameterizedLayer):
    """Over all ranks' rows. In training each must call it, forward and backward, even with none."""

    def __init__(self, size: int, group: Group) -> None:
        super().__init__()
        self._group = group
        # A trainer that communicates in the background sets this, to finish that first.
        self.before_reduce: Callable[[], None] = lambda: None
        self.gain, self.shift = self.constant(size, 1), self.constant(size, 0)
        self.register_buffer("mean", paddle.zeros([size], "float32"))
        self.register_buffer("variance", paddle.ones([size], "float32"))

    def forward(self, x: Tensor, ops: Ops, activation: Activation, training: bool) -> Tensor:
        if training:
            x = _Standardize.apply(x, self.gain, self)
        elif x.shape[0]:
            x = (x - self.mean) * (self.gain * paddle.rsqrt(self.variance + _EPSILON))
        return ops.activate(x, self.shift, activation)

    def sum_over_ranks(self, values: Tensor) -> Tensor:
        self.before_reduce()
        return all_reduce_tensor(self._group, values)

    def observe(self, mean: Tensor, variance: Tensor) -> None:
        paddle.assign(self.mean + _MOMENTUM * (mean - self.mean), self.mean)
        paddle.assign(self.variance + _MOMENTUM * (variance - self.variance), self.variance)


class _Standardize(paddle.autograd.PyLayer):  # type: ignore[name-defined]
    @staticmethod
    def forward(context: Any, x: Tensor, gain: Tensor, norm: BatchNorm) -> Tensor:
        rows = x.shape[0]
        zeros = paddle.zeros_like(gain)  # Paddle 2.6 cannot sum or broadcast over no rows
        own = [x.sum(0) if rows else zeros, paddle.full([1], rows, "float32")]
        totals = norm.sum_over_ranks(paddle.concat(own))
        count = totals[-1:].clip(min=1)
        mean = totals[:-1] / count
        centred = x - mean if rows else x.detach()
        variance = norm.sum_over_ranks(centred.square().sum(0) if rows else zeros) / count
        norm.observe(mean, variance * count / (count - 1).clip(min=1))
        inverse = paddle.rsqrt(variance + _EPSILON)
        normal = centred * inverse if rows else centred
        context.kept = (norm, count, normal, gain * inverse)
        return normal * gain if rows else paddle.zeros(x.shape, "float32")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (norm, count, normal, scale), context.kept = context.kept, None
        rows, zeros = gradient.shape[0], paddle.zeros_like(scale)
        own = [gradient.sum(0), (gradient * normal).sum(0)] if rows else [zeros, zeros]
        mean, slope = paddle.split(norm.sum_over_ranks(paddle.concat(own)) / count, 2)
        # The gain's gradient stays this rank's own, since the step sums all gradients once.
        return (gradient - mean - normal * slope) * scale if rows else gradient.detach(), own[1]


class BuiltInModel(paddle.nn.Layer):  # type: ignore[name-defined]
    """The seed alone decides the first weights, so all ranks start alike."""

    def __init__(
        self, config: GnnKeys, in_size: int, out_size: int, ops: Ops, group: Group
    ) -> None:
        super().__init__()
        self._config, self._ops = config, ops
        hidden = [config.hidden_size] * (config.num_layers - 1)
        inputs, outputs = [in_size, *hidden], [*hidden, out_size]
        if config.skip_connection:
            inputs[-1] *= 2
        self.layers = paddle.nn.LayerList(
            [self._make_layer(i, inputs[i], outputs[i]) for i in range(config.num_layers)]
        )
        by_set = range(config.preprocess, config.graph_layers) if config.edge_sets else ()
        sets = len(config.edge_sets or ())
        self.sets = paddle.nn.LayerDict(
            {str(i): SetLayer(sets, inputs[i], outputs[i]) for i in by_set}
        )
        make_norm = partial(BatchNorm, group=group) if config.norm == "batch" else LayerNorm
        normed = [] if config.norm == "none" else hidden
        self.norms = paddle.nn.LayerList([make_norm(size) for size in normed])

    def forward(self, blocks: Blocks, x: Tensor | SparseRows) -> Tensor:
        for index, block in zip_longest(range(self._config.num_layers), blocks):
            x = self._apply_layer(index, block, x, blocks)
        return x

    def layer(self, index: int, block: TensorBlock | None, x: Tensor | SparseRows) -> Tensor:
        return self._apply_layer(index, block, x, Blocks([], self._ops))

    def _apply_layer(
        self, index: int, block: TensorBlock | None, x: Tensor | SparseRows, blocks: Blocks
    ) -> Tensor:
        """One layer, with the norm, activation, dropout and residual that follow it."""
        config, ops, step = self._config, blocks.ops, blocks.step

        def dropout(purpose: str, share: float) -> Dropout | None:
            if step is None or not share * config.dropout:
                return None
            key = stream_key(config.seed, f"{purpose} dropout", step, index)
            return Dropout(share * config.dropout, key, blocks.rows_at(index))

        on_inputs = dropout("input", config.input_dropout) if index == 0 else None
        if on_inputs and isinstance(x, SparseRows):
            x = x.dropped(on_inputs)
        elif on_inputs:
            x = ops.activate(x, None, Activation(dropout=on_inputs))
        hidden = index < config.num_layers - 1
        skips = config.skip_connection and index == config.num_layers - 2
        normed = index < len(self.norms)
        last = Activation(True, dropout("hidden", 1)) if hidden and not skips else IDENTITY
        on_arcs = dropout("attention", config.attention_dropout)
        context = LayerContext(ops, block, IDENTITY if normed else last, on_arcs)
        if str(index) in self.sets:
            shared = self.layers[index](x, replace(context, activation=IDENTITY))
            out = self.sets[str(index)](x, shared, context)
        else:
            out = self.layers[index](x, context)
        if normed:
            out = self.norms[index](out, ops, last, step is not None)
        if config.residual and hidden and index > 0 and out.shape[0]:
            out = out + (x if block is None else block.own(x))
        if skips and not out.shape[0]:  # Paddle 2.6 cannot join tensors with no rows
            out = ops.affine(out, paddle.zeros([out.shape[1], 2 * out.shape[1]], "float32"))
        elif skips:
            out = paddle.concat([out, ops.activate(out, None, Activation(relu=True))], axis=1)
            out = ops.activate(out, None, Activation(dropout=dropout("hidden", 1)))
        if not hidden and config.task == "link" and config.norm != "none" and out.shape[0]:
            # Normalised rows are long, and their dot products would saturate the sigmoid.
            out = out * config.hidden_size**-0.5
        return out

    def _make_layer(self, index: int, in_size: int, out_size: int) -> ParameterizedLayer:
        config = self._config
        last = index == config.num_layers - 1
        random = generator(config.seed, "weights", index)
        biased = last or config.norm != "batch"  # batch norm would cancel a bias
        if index >= config.graph_layers:
            return PlainLayer(in_size, out_size, biased, random)
        if config.model == "gat":
            heads = config.heads or 1
            return AttentionLayer(in_size, out_size, heads, last, biased, random, config.residual)
        if config.aggregator == "pool":
            return PoolLayer(in_size, out_size, config.hidden_size, biased, random)
        own_row = keeps_own_row(config)
        return SumLayer(config.aggregation, own_row, in_size, out_size, biased, random)
