"""A block as plain tensors: what a user's model is given, and what an exported model takes."""

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.models.gnn.keys.model import Aggregation
from pgl_dist.models.gnn.ops.interface import IDENTITY, Activation, Dropout, Ops, Tensor

paddle = import_paddle()
functional, geometric = paddle.nn.functional, paddle.geometric

_TINY = 1.2e-38  # just above the least normal float32


class TracedOps:
    """The dense operations of `Ops`, for tensors whose number of rows is not known in advance."""

    def affine(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: Activation = IDENTITY,
        addend: Tensor | None = None,
    ) -> Tensor:
        if addend is None:
            return self.activate(paddle.matmul(x, weight), bias, activation)
        return self.activate(paddle.matmul(_as_many(x, addend), weight) + addend, bias, activation)

    def activate(self, x: Tensor, bias: Tensor | None, activation: Activation) -> Tensor:
        x = x if bias is None else x + bias
        return functional.relu(x) if activation.relu else x

    def layer_norm(self, x: Tensor, gain: Tensor) -> Tensor:
        return functional.layer_norm(x, gain.shape[0]) * gain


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

    ops: Ops | TracedOps = TracedOps()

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
        return _as_many(x, self.in_degree)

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
        heads, columns = attention.shape[1] // 2, attention.shape[0]
        loops = paddle.arange(paddle.shape(self.in_degree)[0], dtype="int64")
        ends = [paddle.concat([end, loops]) for end in (self.sources, self.destinations)]
        weights = paddle.concat([self.weights, paddle.ones_like(self.in_degree)]).unsqueeze(1)
        scores = paddle.matmul(values, attention)
        logits = geometric.send_uv(scores[:, :heads], scores[:, heads:], *ends, "add")
        logits = functional.leaky_relu(logits, 0.2) + paddle.log(weights)
        arcs = paddle.arange(paddle.shape(ends[1])[0], dtype="int64")

        def over_destination(values: Tensor, how: str) -> Tensor:
            reduced = geometric.send_u_recv(values, arcs, ends[1], how).reshape([-1, heads])
            return paddle.gather(reduced, ends[1])

        shares = paddle.exp(logits - over_destination(logits.detach(), "max"))
        shares = (shares / over_destination(shares, "sum")).unsqueeze(2)
        by_head = values.reshape([-1, heads, columns // heads])
        out = geometric.send_ue_recv(by_head, shares, *ends, "mul", "sum")
        return self.own(out.reshape([-1, columns]))

    def transforms_first(self, in_size: int, out_size: int) -> bool:
        """Whether it costs less to multiply by a layer's weights before the sum than after it."""
        return out_size < in_size

    def in_units(self, unit: float) -> "TensorBlock":
        """With weights and degrees divided by `weight_unit`."""
        floats = (self.weights, self.in_degree, self.out_degree)
        return TensorBlock(self.sources, self.destinations, *(each / unit for each in floats))

    def _reduce(self, x: Tensor, weights: Tensor, how: str = "sum") -> Tensor:
        if paddle.in_dynamic_mode():
            # send_ue_recv's backward pass raises unless both of its inputs take a gradient.
            weights = weights.detach()
            weights.stop_gradient = x.stop_gradient
        out = geometric.send_ue_recv(x, weights, self.sources, self.destinations, "mul", how)
        return self.own(out.reshape([-1, x.shape[1]]))


def _as_many(x: Tensor, like: Tensor) -> Tensor:
    """The first rows of `x`, as many as `like` has."""
    return paddle.slice(x, [0], [0], [paddle.shape(like)[0]]).reshape([-1, *x.shape[1:]])
