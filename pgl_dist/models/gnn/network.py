"""What trainers, inference and exports ask of a model, whether it is built in or the user's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.models.gnn.kernel_block import KernelBlock
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.neighbor_sum import in_units
from pgl_dist.models.gnn.ops.interface import Ops, Tensor
from pgl_dist.models.gnn.sparse_rows import SparseRows
from pgl_dist.models.gnn.tensor_block import TensorBlock
from pgl_dist.sampling.blocks import Block

paddle = import_paddle()

# From this rank's messages to those with the other ranks' messages appended.
Exchange = Callable[[Tensor], Tensor]
Inputs = Tensor | np.ndarray | SparseRows
Rows = TypeVar("Rows")


@dataclass(frozen=True)
class Outputs(Generic[Rows]):
    """Two layers' outputs, as tensors or as tables."""

    final: Rows  # logits, values in the targets' units, or embeddings if it learns from edges
    embeddings: Rows


class Network(paddle.nn.Layer):  # type: ignore[name-defined]
    """A subclass gives `outputs` and `traced`, and `layer` and `widths` if it is `layer_wise`."""

    layer_wise = True  # its layers can be applied one at a time
    widths: list[int]  # the columns of the input, and then of each layer's output

    def __init__(self, config: GnnKeys, in_size: int, out_size: int, ops: Ops) -> None:
        super().__init__()
        self.config, self.ops, self.num_layers = config, ops, config.num_layers
        self.in_size, self.out_size = in_size, out_size
        if config.predicts_numbers:  # the layers learn standardised targets
            self.register_buffer("target_mean", paddle.zeros([out_size], "float32"))
            self.register_buffer("target_scale", paddle.ones([out_size], "float32"))

    def forward(
        self,
        x: Inputs,
        blocks: Sequence[Block | None],
        step: int | None = None,
        rows: np.ndarray | None = None,
    ) -> Tensor:
        """The last layer's part of `outputs`."""
        return self.outputs(x, blocks, step, rows).final

    def outputs(
        self,
        x: Inputs,
        blocks: Sequence[Block | None],
        step: int | None = None,
        rows: np.ndarray | None = None,
        exchange: Exchange | None = None,
    ) -> Outputs[Tensor]:
        """Applies all layers. There is a block for each graph layer, the input layer's first.

        If the first block is None, `x` is what `aggregate_inputs` gave. A `step` asks for training,
        and keys the dropout together with `rows`, the graph's row for each row of `x`.
        """
        raise NotImplementedError

    def layer(self, index: int, x: Inputs, block: Block | None) -> Tensor:
        """One layer's output in evaluation. A plain layer has no block."""
        raise NotImplementedError

    def traced(self, blocks: Sequence[TensorBlock], x: Tensor) -> Tensor:
        """`on_tensors`, once the weights are in units of `weight_unit`."""
        raise NotImplementedError

    @paddle.jit.not_to_static
    def on_tensors(self, blocks: Sequence[TensorBlock], x: Tensor) -> Tensor:
        """The final outputs in evaluation, by stock operators that `paddle.jit.save` can trace."""
        return self.traced([block.in_units(self.config.unit) for block in blocks], x)

    def hook(self, name: str) -> Callable[..., Any] | None:
        """An optional method of a user's model: `layer`, `loss` or `optimizer`."""
        return None

    def through_layers(self, x: Rows, apply: Callable[[int, Rows], Rows]) -> Outputs[Rows]:
        """The layer loop. `apply` takes a layer's number and its input, and gives its output."""
        for index in range(self.num_layers):
            x = apply(index, x)
            if index == self.config.embedding_layer:
                embeddings = x
        return Outputs(x, embeddings)

    def kernel_block(
        self, index: int, block: Block | None, exchange: Exchange | None = None
    ) -> KernelBlock | None:
        if block is None:
            return None
        # Preprocessed features already hold the other ranks' rows.
        exchange = None if index == 0 and self.config.preprocess else exchange
        return KernelBlock(in_units(block, self.config.unit), self.ops, exchange)

    def in_target_units(self, x: Tensor) -> Tensor:
        if not self.config.predicts_numbers or not x.shape[0]:
            return x
        return x * self.target_scale + self.target_mean
