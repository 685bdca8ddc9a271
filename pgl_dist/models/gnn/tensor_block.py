"""A block as plain tensors: what a user's model is given, and what an exported model takes."""

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.models.gnn.keys.model import Aggregation
from pgl_dist.models.gnn.ops.interface import Dropout, Ops, Tensor
from pgl_dist.models.gnn.ops.stock import PaddleOps, attend_on_arcs, first_rows, reduce_arcs

paddle = import_paddle()

_TINY = 1.2e-38  # just above the least normal float32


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
        return TensorBlock(self.sources, self.destinations, self.weights / unit, into, out_of)

    def _reduce(self, x: Tensor, weights: Tensor, how: str = "sum") -> Tensor:
        out = reduce_arcs(x, self.sources, self.destinations, weights, how)
        return self.own(out.reshape([-1, x.shape[1]]))
