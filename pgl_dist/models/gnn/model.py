"""The built-in models: a stack of layers, with its norms, activations and dropout."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.layers import (
    AttentionLayer,
    LayerContext,
    ParameterizedLayer,
    PlainLayer,
    PoolLayer,
    SumLayer,
)
from pgl_dist.models.gnn.neighbor_sum import keeps_own_row
from pgl_dist.models.gnn.network import Exchange, Inputs, Network, Outputs
from pgl_dist.models.gnn.norms import BatchNorm, LayerNorm
from pgl_dist.models.gnn.ops.interface import IDENTITY, Activation, Dropout, Ops, Tensor
from pgl_dist.models.gnn.sparse_rows import SparseRows
from pgl_dist.models.gnn.tensor_block import TensorBlock
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.keys import generator, stream_key

paddle = import_paddle()


class GnnModel(Network):
    """The seed alone decides the first weights, so all ranks start alike."""

    def __init__(
        self, config: GnnKeys, in_size: int, out_size: int, ops: Ops, group: Group
    ) -> None:
        super().__init__(config, in_size, out_size, ops)
        outputs = [config.hidden_size] * (config.num_layers - 1) + [out_size]
        self.widths = [in_size, *outputs]
        if config.skip_connection:
            self.widths[-2] *= 2
        self.layers = paddle.nn.LayerList([self._make_layer(*each) for each in enumerate(outputs)])
        make_norm = partial(BatchNorm, group=group) if config.norm == "batch" else LayerNorm
        normed = [] if config.norm == "none" else outputs[:-1]
        self.norms = paddle.nn.LayerList([make_norm(size) for size in normed])

    def outputs(
        self,
        x: Inputs,
        blocks: Sequence[Block | None],
        step: int | None = None,
        rows: np.ndarray | None = None,
        exchange: Exchange | None = None,
    ) -> Outputs[Tensor]:
        if len(blocks) != self.config.graph_layers:
            raise ValueError(
                f"the model takes {self.config.graph_layers} blocks, not {len(blocks)}"
            )
        present = [block for block in blocks if block is not None]

        def apply(index: int, x: Tensor) -> Tensor:
            block = blocks[index] if index < len(blocks) else None
            if block is not None:
                nodes: np.ndarray | None = block.rows
            elif present and (index or rows is None):  # a plain layer, or aggregated inputs
                nodes = present[-1 if index else 0].rows
            else:
                nodes = rows
            arcs = self.kernel_block(index, block, exchange)
            return self._apply_layer(index, x, self.ops, arcs, step, nodes)

        return self.through_layers(x, apply)

    def layer(self, index: int, x: Inputs, block: Block | None) -> Tensor:
        return self._apply_layer(index, x, self.ops, self.kernel_block(index, block))

    def traced(self, blocks: Sequence[TensorBlock], x: Tensor) -> Tensor:
        def apply(index: int, x: Tensor) -> Tensor:
            block = blocks[index] if index < len(blocks) else None
            return self._apply_layer(index, x, TensorBlock.ops, block)

        return self.through_layers(x, apply).final

    def _apply_layer(
        self,
        index: int,
        x: Inputs,
        ops: Any,
        block: TensorBlock | None,
        step: int | None = None,
        nodes: np.ndarray | None = None,
    ) -> Tensor:
        """One layer, with the norm, activation, dropout and residual that follow it."""
        config = self.config

        def dropout(purpose: str, share: float) -> Dropout | None:
            if step is None or not share * config.dropout:
                return None
            if nodes is None:
                raise ValueError("dropout without a block needs rows")
            key = stream_key(config.seed, f"{purpose} dropout", step, index)
            return Dropout(share * config.dropout, key, nodes)

        x = ops.tensor(x) if isinstance(x, np.ndarray) else x
        if index == 0 and (on_inputs := dropout("input", config.input_dropout)):
            x = (
                x.dropped(on_inputs)
                if isinstance(x, SparseRows)
                else ops.activate(x, None, Activation(dropout=on_inputs))
            )
        hidden = index < self.num_layers - 1
        skips = config.skip_connection and index == self.num_layers - 2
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
        return out if hidden else self.in_target_units(out)

    def _make_layer(self, index: int, out_size: int) -> ParameterizedLayer:
        config, in_size, last = self.config, self.widths[index], index == self.num_layers - 1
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
