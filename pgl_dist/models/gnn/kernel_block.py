"""The block of training and evaluation: `TensorBlock`'s methods, on a device's own operations."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys.model import Aggregation
from pgl_dist.models.gnn.neighbor_sum import Arcs, NeighborSum
from pgl_dist.models.gnn.ops.interface import Dropout, Ops, Tensor
from pgl_dist.models.gnn.tensor_block import TensorBlock
from pgl_dist.sampling.blocks import Block

paddle = import_paddle()

# What a multiply-add costs along an arc, where it costs 1 in a dense product.
_ARC_COST = 8

# From the messages of this rank's nodes to those with the other ranks' messages appended.
Exchange = Callable[[Tensor], Tensor]


class KernelBlock(TensorBlock):
    """A TensorBlock that aggregates with `Ops`. Its tensors are made only if a model reads them."""

    def __init__(self, block: Block, ops: Ops, exchange: Exchange | None = None) -> None:
        self._block, self.ops, self._exchange = block, ops, exchange
        self._completed = exchange is None
        self.rows = block.rows

    @cached_property
    def sources(self) -> Tensor:
        if not self._completed:  # Paddle's graph operators would read past the end of the rows
            raise UserError(
                "On several ranks, block.sources also names the other ranks' nodes. Fetch their "
                "rows first, with x = block.complete(x)."
            )
        return paddle.to_tensor(self._block.sources.astype(np.int64))

    @cached_property
    def destinations(self) -> Tensor:
        rows = np.arange(self._block.num_destinations)
        return paddle.to_tensor(np.repeat(rows, np.diff(self._block.offsets)))

    @cached_property
    def weights(self) -> Tensor:
        """A sampled arc also stands for those that were not drawn."""
        block = self._block
        weights = np.ones(len(block.sources)) if block.weights is None else block.weights
        if block.scale is not None:
            weights = weights * np.repeat(block.scale, np.diff(block.offsets))
        return paddle.to_tensor(weights.astype(np.float32))

    @cached_property
    def in_degree(self) -> Tensor:
        return paddle.to_tensor(np.array(self._block.in_degree))

    @cached_property
    def out_degree(self) -> Tensor:
        return paddle.to_tensor(np.array(self._block.out_degree))

    def own(self, x: Tensor) -> Tensor:
        count = self._block.num_destinations
        return x if x.shape[0] == count else x[:count]

    def complete(self, x: Tensor) -> Tensor:
        self._completed = True
        x = self._exchange(self.own(x)) if self._exchange else x
        if len(x.shape) != 2 or x.shape[0] != self._block.num_sources:
            raise UserError(
                f"A block with {self._block.num_sources} sources was given a tensor of shape "
                f"{list(x.shape)}. It takes a matrix with a row for each source. Use the blocks "
                "in their order, one for each layer."
            )
        return x

    def max(self, x: Tensor) -> Tensor:
        return self.ops.neighbor_max(self.complete(x), Arcs.of(self._block))

    def aggregate(self, x: Tensor, kind: Aggregation, concat_self: bool = False) -> Tensor:
        terms = NeighborSum.of_kind(kind, self._block)
        return self.ops.neighbor_sum(self.complete(x), terms, concat_self)

    def attend(self, values: Tensor, attention: Tensor, dropout: Dropout | None) -> Tensor:
        values = self.complete(values)
        scores = self.ops.affine(values, attention)
        return self.ops.attend(values, scores, Arcs.with_loops(self._block), dropout)

    def transforms_first(self, in_size: int, out_size: int) -> bool:
        if self._exchange:  # all ranks must choose alike, and narrow messages cost least to send
            return out_size < in_size
        block = self._block
        saved = _ARC_COST * len(block.sources) * (in_size - out_size)
        return saved > (block.num_sources - block.num_destinations) * in_size * out_size


class Blocks(list[TensorBlock | None]):
    """What `forward(blocks, x)` is given: a block for each graph layer, the input layer's first.

    The attributes serve the built-in models. Only those take None for the first block, which says
    that `x` is aggregated already.
    """

    def __init__(
        self,
        blocks: Iterable[TensorBlock | None],
        ops: Ops,
        step: int | None = None,
        rows: np.ndarray | None = None,
    ) -> None:
        """A `step` asks for training. `rows` are those of `x`, and needed if no block has them."""
        super().__init__(blocks)
        self.ops, self.step, self._rows = ops, step, rows

    def rows_at(self, index: int) -> np.ndarray:
        """The graph's rows that a layer's input and output begin with. They key its dropout."""
        for block in [*self[index:], self[-1]]:
            if isinstance(block, KernelBlock):
                return block.rows
        assert self._rows is not None
        return self._rows
