"""The built-in models: a stack of layers, with its norms, activations and dropout."""

from functools import partial
from itertools import zip_longest

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.kernel_block import Blocks
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.layers import (
    AttentionLayer,
    BatchNorm,
    LayerContext,
    LayerNorm,
    ParameterizedLayer,
    PlainLayer,
    PoolLayer,
    SumLayer,
)
from pgl_dist.models.gnn.neighbor_sum import keeps_own_row
from pgl_dist.models.gnn.ops.interface import IDENTITY, Activation, Dropout, Ops, Tensor
from pgl_dist.models.gnn.sparse_rows import SparseRows
from pgl_dist.models.gnn.tensor_block import TensorBlock
from pgl_dist.sampling.keys import generator, stream_key

paddle = import_paddle()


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
        out = self.layers[index](x, LayerContext(ops, block, IDENTITY if normed else last, on_arcs))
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
