"""The block that a model is given: as plain tensors in an export, and with kernels in a job."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.arc_sets import ArcSets
from pgl_dist.models.gnn.keys import Aggregation
from pgl_dist.models.gnn.neighbor_sum import Arcs, NeighborSum
from pgl_dist.models.gnn.ops.interface import Dropout, Ops, Tensor
from pgl_dist.models.gnn.ops.stock import PaddleOps, attend_on_arcs, first_rows, reduce_arcs
from pgl_dist.sampling.blocks import Block

paddle = import_paddle()

_TINY = 1.2e-38  # just above the least normal float32

# What a multiply-add costs along an arc, where it costs 1 in a dense product.
_ARC_COST = 8

# From the messages of this rank's nodes to those with the other ranks' messages appended.
Exchange = Callable[[Tensor], Tensor]


class TensorBlock:
    """The arcs that one layer aggregates over, from its sources to its destinations.

    A layer takes a row for each source and gives a row for each destination. Both are numbered
    within the block, and destination i is also source i. In training, the methods run on native
    kernels and fetch the other ranks' rows, so prefer them to operators on the arcs.

    Args:
        sources: int64 [arcs], where each arc starts.
        destinations: int64 [arcs], where each arc ends.
        weights: float32 [arcs]. All are 1 on an unweighted graph.
        in_degree: float32 [destinations], the summed weight of all arcs into each.
        out_degree: float32 [sources], the summed weight of all arcs out of each.

    Example:
        >>> def layer(block, x):
        ...     return paddle.concat([block.own(x), block.mean(x)], axis=1)
    """

    ops: Ops = PaddleOps()
    in_sets: Tensor = None  # float32 [arcs, edge sets]: 1 where an arc is in a set

    def __init__(
        self,
        sources: Tensor,
        destinations: Tensor,
        weights: Tensor,
        in_degree: Tensor,
        out_degree: Tensor,
    ) -> None:
        self.sources, self.destinations, self.weights = sources, destinations, weights
        self.in_degree, self.out_degree = in_degree, out_degree

    def own(self, x: Tensor) -> Tensor:
        """Takes the destinations' own rows.

        Args:
            x: The layer's input, float32 with a row for each source.

        Returns:
            [destinations, columns].

        Example:
            >>> block.own(x) + block.sum(x)
        """
        return first_rows(x, self.in_degree)

    def complete(self, x: Tensor) -> Tensor:
        """Adds the rows of the sources that other ranks hold.

        Only full-graph training on several ranks has such sources, and there all ranks must call
        it. Elsewhere it returns `x`.

        Args:
            x: The layer's input, float32 with a row for each source that this rank holds.

        Returns:
            [sources, columns].

        Example:
            >>> messages = paddle.gather(block.complete(x), block.sources)
        """
        return x

    def sum(self, x: Tensor) -> Tensor:
        """Sums each destination's neighbours, by weight.

        Args:
            x: The layer's input, float32 with a row for each source.

        Returns:
            [destinations, columns]. A sample is scaled up to the whole neighbourhood.

        Example:
            >>> block.own(x) + block.sum(x)
        """
        return self.aggregate(x, "sum")

    def mean(self, x: Tensor) -> Tensor:
        """Takes the weighted mean of each destination's neighbours.

        Args:
            x: The layer's input, float32 with a row for each source.

        Returns:
            [destinations, columns], with 0 where there are no neighbours.

        Example:
            >>> paddle.concat([block.own(x), block.mean(x)], axis=1)
        """
        return self.aggregate(x, "mean")

    def max(self, x: Tensor) -> Tensor:
        """Takes each column's largest weighted value among a destination's neighbours.

        Args:
            x: The layer's input, float32 with a row for each source.

        Returns:
            [destinations, columns], with 0 where there are no neighbours.

        Example:
            >>> block.max(paddle.nn.functional.relu(x))
        """
        return self._reduce(x, self.weights.unsqueeze(1), "max")

    # The rest serves the built-in layers.

    def aggregate(self, x: Tensor, kind: Aggregation, concat_self: bool = False) -> Tensor:
        """`concat_self` puts each destination's own row to the left of its sum."""
        weights, degree = self.weights.unsqueeze(1), self.in_degree.unsqueeze(1)
        if kind == "symmetric":
            scaled = x * paddle.rsqrt(self.out_degree.unsqueeze(1) + 1)
            out = (self._reduce(scaled, weights) + self.own(scaled)) * paddle.rsqrt(degree + 1)
        elif kind == "mean_with_self":
            out = (self._reduce(x, weights) + self.own(x)) / (degree + 1)
        elif kind == "mean":
            out = self._reduce(x, weights) / degree.clip(min=_TINY)
        else:
            out = self._reduce(x, weights)
        return paddle.concat([self.own(x), out], axis=1) if concat_self else out

    def attend(self, values: Tensor, attention: Tensor, dropout: Dropout | None) -> Tensor:
        """GAT. `values @ attention` is each head's score as a source, and then as a destination."""
        loops = paddle.arange(paddle.shape(self.in_degree)[0], dtype="int64")
        sources = paddle.concat([self.sources, loops])
        destinations = paddle.concat([self.destinations, loops])
        weights = paddle.concat([self.weights, paddle.ones_like(self.in_degree)]).unsqueeze(1)
        scores = paddle.matmul(values, attention)
        return self.own(attend_on_arcs(values, scores, sources, destinations, weights, None))

    def transforms_first(self, in_size: int, out_size: int) -> bool:
        """Whether it costs less to multiply by a layer's weights before the sum than after it."""
        return out_size < in_size

    def in_units(self, unit: float) -> "TensorBlock":
        """With weights and degrees divided by `weight_unit`."""
        into, out_of = self.in_degree / unit, self.out_degree / unit
        block = TensorBlock(self.sources, self.destinations, self.weights / unit, into, out_of)
        block.in_sets = self.in_sets
        return block

    def by_set(self) -> list["TensorBlock"]:
        """A block for each edge set, whose `sum` is that set's part of this block's `mean`."""
        shares = self.weights / paddle.gather(self.in_degree, self.destinations).clip(min=_TINY)
        ends, degrees = (self.sources, self.destinations), (self.in_degree, self.out_degree)
        sets = range(self.in_sets.shape[1])
        return [TensorBlock(*ends, shares * self.in_sets[:, k], *degrees) for k in sets]

    def _reduce(self, x: Tensor, weights: Tensor, how: str = "sum") -> Tensor:
        out = reduce_arcs(x, self.sources, self.destinations, weights, how)
        return self.own(out.reshape([-1, x.shape[1]]))


class KernelBlock(TensorBlock):
    """A TensorBlock that aggregates with `Ops`. Its tensors are made only if a model reads them."""

    def __init__(
        self, block: Block, ops: Ops, exchange: Exchange | None = None, sets: ArcSets | None = None
    ) -> None:
        self._block, self.ops, self._exchange, self._sets = block, ops, exchange, sets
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

    def by_set(self) -> list[TensorBlock]:
        assert self._sets is not None
        return [KernelBlock(each, self.ops) for each in self._sets.split(self._block)]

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
