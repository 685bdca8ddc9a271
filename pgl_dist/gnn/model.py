"""A stack of layers, with its norms, activations and dropout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from pgl_dist.config.gnn import GnnKeys
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.gnn.layers import (
    AttentionLayer,
    LayerContext,
    ParameterizedLayer,
    PlainLayer,
    PoolLayer,
    SumLayer,
)
from pgl_dist.gnn.norms import BatchNorm, LayerNorm
from pgl_dist.gnn.ops.interface import IDENTITY, Activation, Dropout, Ops, Tensor
from pgl_dist.gnn.sparse_rows import SparseRows
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.keys import generator, stream_key

paddle = import_paddle()

# From a layer's number and this rank's messages, to those with other ranks' messages appended.
Exchange = Callable[[int, Tensor], Tensor]
Rows = TypeVar("Rows")


@dataclass(frozen=True)
class Outputs(Generic[Rows]):
    """Two layers' outputs, as tensors or as tables."""

    final: Rows
    embeddings: Rows


class GnnModel(paddle.nn.Layer):  # type: ignore[name-defined]
    """The seed alone decides the first weights, so all ranks start alike."""

    def __init__(
        self, config: GnnKeys, in_size: int, out_size: int, ops: Ops, group: Group
    ) -> None:
        super().__init__()
        self.config, self.ops, self.num_layers = config, ops, config.num_layers
        outputs = [config.hidden_size] * (config.num_layers - 1) + [out_size]
        self.widths = [in_size, *outputs]
        if config.skip_connection:
            self.widths[-2] *= 2
        self.layers = paddle.nn.LayerList([self._make_layer(*each) for each in enumerate(outputs)])
        make_norm = partial(BatchNorm, group=group) if config.norm == "batch" else LayerNorm
        normed = [] if config.norm == "none" else outputs[:-1]
        self.norms = paddle.nn.LayerList([make_norm(size) for size in normed])

    def forward(
        self,
        x: Tensor | np.ndarray | SparseRows,
        blocks: Sequence[Block | None],
        step: int | None = None,
        rows: np.ndarray | None = None,
    ) -> Tensor:
        """The last layer's part of `outputs`."""
        return self.outputs(x, blocks, step, rows).final

    def outputs(
        self,
        x: Tensor | np.ndarray | SparseRows,
        blocks: Sequence[Block | None],
        step: int | None = None,
        rows: np.ndarray | None = None,
        exchange: Exchange | None = None,
    ) -> Outputs[Tensor]:
        """Applies all layers, each to its own block.

        If the first block is None, `x` is what `aggregate_inputs` gave. A `step` asks for training,
        and keys the dropout together with `rows`, the graph's row for each row of `x`.
        """
        if len(blocks) != self.config.graph_layers:
            raise ValueError(
                f"the model takes {self.config.graph_layers} blocks, not {len(blocks)}"
            )
        present = [block for block in blocks if block is not None]
        first_rows = present[0].rows if rows is None and present else rows
        last_rows = present[-1].rows if present else rows

        def apply(index: int, x: Tensor) -> Tensor:
            block = blocks[index] if index < len(blocks) else None
            # Preprocessed features already hold the other ranks' rows.
            hook = None if index == 0 and self.config.preprocess else exchange
            return self.layer(index, x, block, step, last_rows if index else first_rows, hook)

        return self.through_layers(x, apply)

    def through_layers(self, x: Rows, apply: Callable[[int, Rows], Rows]) -> Outputs[Rows]:
        """The layer loop. `apply` takes a layer's number and its input, and gives its output."""
        for index in range(self.num_layers):
            x = apply(index, x)
            if index == self.config.embedding_layer:
                embeddings = x
        return Outputs(x, embeddings)

    def layer(
        self,
        index: int,
        x: Tensor | np.ndarray | SparseRows,
        block: Block | None,
        step: int | None = None,
        rows: np.ndarray | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """One layer, with the norm, activation and dropout that follow it."""
        config, ops = self.config, self.ops
        nodes = rows if block is None else block.rows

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
        hook = partial(exchange, index) if exchange else None
        x = self.layers[index](
            x, LayerContext(ops, block, IDENTITY if normed else last, on_arcs, hook)
        )
        if normed:
            x = self.norms[index](x, ops, last, step is not None)
        if skips and not x.shape[0]:  # Paddle 2.6 cannot join tensors with no rows
            x = ops.affine(x, paddle.zeros([x.shape[1], 2 * x.shape[1]], "float32"))
        elif skips:
            x = paddle.concat([x, ops.activate(x, None, Activation(relu=True))], axis=1)
            x = ops.activate(x, None, Activation(dropout=dropout("hidden", 1)))
        return x

    def _make_layer(self, index: int, out_size: int) -> ParameterizedLayer:
        config, in_size, last = self.config, self.widths[index], index == self.num_layers - 1
        random = generator(config.seed, "weights", index)
        biased = last or config.norm != "batch"  # batch norm would cancel a bias
        if index >= config.graph_layers:
            return PlainLayer(in_size, out_size, biased, random)
        if config.model == "gat":
            return AttentionLayer(in_size, out_size, config.heads or 1, last, biased, random)
        if config.aggregator == "pool":
            return PoolLayer(in_size, out_size, config.hidden_size, biased, random)
        return SumLayer(config, in_size, out_size, biased, random)
