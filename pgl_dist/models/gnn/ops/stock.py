"""The operations on stock Paddle operators and paddle.geometric. A GPU and an export run them."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import index_dtype, seeded
from pgl_dist.models.gnn.neighbor_sum import Arcs, NeighborSum
from pgl_dist.models.gnn.ops.interface import (
    DECAY,
    IDENTITY,
    LEAST_VARIANCE,
    STATISTICS,
    Activation,
    AdamStep,
    Dropout,
    Function,
    Runs,
    Shapes,
    Tensor,
)

paddle = import_paddle()
functional, geometric = paddle.nn.functional, paddle.geometric


class _Zeros(paddle.autograd.PyLayer):  # type: ignore[name-defined]
    """Stands in for an operator on no rows or no arcs, where many of Paddle's fail.

    Its inputs still get their gradients, so an exchange before it runs on every rank.
    """

    @staticmethod
    def forward(context: Any, shape: tuple[int, ...], *inputs: Tensor | None) -> Tensor:
        context.shapes = [None if x.stop_gradient else x.shape for x in inputs if x is not None]
        return paddle.zeros(shape, "float32")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return tuple(shape and paddle.zeros(shape, "float32") for shape in context.shapes)


class PaddleOps:
    engine = "paddle"

    def __init__(self) -> None:
        # Arrays are copied to the device once for each block.
        self._on_device: WeakKeyDictionary[Arcs | NeighborSum, list[Tensor]] = WeakKeyDictionary()

    def tensor(self, array: np.ndarray) -> Tensor:
        return paddle.to_tensor(np.asarray(array, np.float32))

    def array(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor.numpy())

    def call(self, function: Function, flat: Tensor, shapes: Shapes) -> Tensor:
        pieces = paddle.split(flat, [int(np.prod(shape)) for shape in shapes.values()])
        named = zip(shapes, pieces, strict=True)
        return function(self, {name: piece.reshape(shapes[name]) for name, piece in named})

    def affine(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: Activation = IDENTITY,
        addend: Tensor | None = None,
    ) -> Tensor:
        if not (x if addend is None else addend).shape[0]:
            return _Zeros.apply((0, weight.shape[1]), x, weight, bias, addend)
        if addend is None:
            out = paddle.matmul(x, weight)
        else:
            out = paddle.matmul(first_rows(x, addend), weight) + addend
        return self.activate(out, bias, activation)

    def activate(self, x: Tensor, bias: Tensor | None, activation: Activation) -> Tensor:
        if not x.shape[0]:
            return _Zeros.apply(tuple(x.shape), x, bias)
        x = x if bias is None else x + bias
        return _drop(functional.relu(x) if activation.relu else x, activation.dropout)

    def neighbor_sum(self, x: Tensor, terms: NeighborSum, concat_self: bool) -> Tensor:
        if terms not in self._on_device:
            factors = (terms.source_factor, terms.destination_factor, terms.self_factor)
            self._on_device[terms] = [_column(factor) for factor in factors]
        source_factor, destination_factor, self_factor = self._on_device[terms]
        count = terms.arcs.num_destinations
        if not count:
            return _Zeros.apply((0, x.shape[1] * (1 + concat_self)), x)
        out = self._gather(x if source_factor is None else x * source_factor, terms.arcs, "sum")
        out = out * destination_factor
        out = out if self_factor is None else out + x[:count] * self_factor
        return paddle.concat([x[:count], out], axis=1) if concat_self else out

    def neighbor_max(self, x: Tensor, arcs: Arcs) -> Tensor:
        return self._gather(x, arcs, "max")

    def summarize(self, x: Tensor, runs: Runs) -> Tensor:
        sizes, count = np.diff(runs.offsets), len(runs.offsets) - 1
        if not x.shape[0]:
            return _Zeros.apply((count, STATISTICS * x.shape[1]), x)
        rows, owners = np.arange(x.shape[0]), np.repeat(np.arange(count), sizes)
        ends = paddle.to_tensor(rows), paddle.to_tensor(owners)

        def reduce(values: Tensor, how: str = "sum") -> Tensor:
            return geometric.send_u_recv(values, *ends, how, out_size=count)

        def mean_by(weights: np.ndarray, values: Tensor) -> Tensor:
            shares = weights / np.bincount(owners, weights)[owners]
            return reduce(values * self.tensor(shares[:, None]))

        mean = mean_by(runs.weights, x)
        recent = mean_by(DECAY ** (rows - runs.offsets[owners]), x)
        variance = mean_by(runs.weights, (x - paddle.gather(mean, ends[1])).square())
        deviation = paddle.sqrt(variance + LEAST_VARIANCE) * self.tensor(sizes[:, None] > 0)
        sums = reduce(x * self.tensor(runs.weights[:, None]))
        return paddle.concat([mean, recent, deviation, reduce(x, "max"), sums.log1p()], axis=1)

    def attend(self, values: Tensor, scores: Tensor, arcs: Arcs, dropout: Dropout | None) -> Tensor:
        count = arcs.num_destinations
        if not count:
            return _Zeros.apply((0, values.shape[1]), values, scores)
        sources, destinations, weights = self._ends(arcs, values.shape[1])
        return attend_on_arcs(values, scores, sources, destinations, weights, dropout)[:count]

    def layer_norm(self, x: Tensor, gain: Tensor) -> Tensor:
        if not x.shape[0]:
            return _Zeros.apply(tuple(x.shape), x, gain)
        return functional.layer_norm(x, gain.shape[0]) * gain

    def cross_entropy(
        self, logits: Tensor, labels: np.ndarray, scale: float
    ) -> tuple[Tensor, float, float]:
        if not len(labels):
            return _Zeros.apply((1,), logits), 0.0, 0.0
        wanted = paddle.to_tensor(labels.astype(np.int64))
        summed = functional.cross_entropy(logits, wanted, ignore_index=-1, reduction="sum")
        right = (logits.argmax(axis=1) == wanted).astype("int64").sum()
        return summed * scale, summed.item(), right.item()

    def adam(
        self, step: AdamStep, gradient: Tensor, weights: list[Tensor], mean: Tensor, square: Tensor
    ) -> None:
        with paddle.no_grad():
            values = paddle.concat([weight.flatten() for weight in weights])
            gradient = gradient + step.decay * values
            paddle.assign(step.beta1 * mean + (1 - step.beta1) * gradient, mean)
            paddle.assign(step.beta2 * square + (1 - step.beta2) * gradient * gradient, square)
            spread = paddle.sqrt(square / step.second_correction) + step.epsilon
            values = values - step.rate / step.first_correction * mean / spread
            pieces = paddle.split(values, [int(weight.size) for weight in weights])
            for weight, piece in zip(weights, pieces, strict=True):
                weight.copy_(piece.reshape(weight.shape), False)

    def _ends(self, arcs: Arcs, width: int) -> list[Tensor]:
        """Each arc's source, destination and weight, to index rows of `width` columns."""
        if arcs not in self._on_device:
            rows = np.arange(arcs.num_destinations, dtype=np.int32)
            on_host = (arcs.sources, np.repeat(rows, np.diff(arcs.offsets)))
            self._on_device[arcs] = [*map(paddle.to_tensor, on_host), _column(arcs.weights)]
        ends = self._on_device[arcs]
        # Attention has a row for each arc, too.
        needed = index_dtype(max(arcs.num_sources, len(arcs.sources)), width)
        if needed == "int64" and ends[0].dtype != paddle.int64:
            ends[:2] = [end.astype("int64") for end in ends[:2]]
        return ends

    def _gather(self, x: Tensor, arcs: Arcs, how: str) -> Tensor:
        count = arcs.num_destinations
        if not len(arcs.sources):
            return _Zeros.apply((count, x.shape[1]), x)
        sources, destinations, weights = self._ends(arcs, x.shape[1])
        if count > x.shape[0]:  # the result has as many rows as the input
            x = paddle.concat([x, paddle.zeros([count - x.shape[0], x.shape[1]], "float32")])
        return reduce_arcs(x, sources, destinations, weights, how)[:count]


def first_rows(x: Tensor, like: Tensor) -> Tensor:
    """As many as `like` has, which a traced program does not know in advance."""
    if paddle.in_dynamic_mode():
        return x[: like.shape[0]]
    return paddle.slice(x, [0], [0], [paddle.shape(like)[0]]).reshape([-1, *x.shape[1:]])


def reduce_arcs(
    x: Tensor, sources: Tensor, destinations: Tensor, weights: Tensor | None, how: str
) -> Tensor:
    """A row for each row of `x`, of which the first are the destinations'."""
    if weights is None:
        return geometric.send_u_recv(x, sources, destinations, how)
    if paddle.in_dynamic_mode():
        # send_ue_recv's backward pass raises unless both of its inputs take a gradient.
        weights = weights.detach()
        weights.stop_gradient = x.stop_gradient
    return geometric.send_ue_recv(x, weights, sources, destinations, "mul", how)


def attend_on_arcs(
    values: Tensor,
    scores: Tensor,
    sources: Tensor,
    destinations: Tensor,
    weights: Tensor | None,
    dropout: Dropout | None,
) -> Tensor:
    """`Ops.attend`, with a row for each source."""
    heads, columns = scores.shape[1] // 2, values.shape[1]
    logits = geometric.send_uv(scores[:, :heads], scores[:, heads:], sources, destinations, "add")
    logits = functional.leaky_relu(logits, 0.2)
    logits = logits if weights is None else logits + paddle.log(weights)
    arcs = paddle.arange(paddle.shape(destinations)[0], dtype=destinations.dtype)

    def over_destination(by_arc: Tensor, how: str) -> Tensor:
        reduced = geometric.send_u_recv(by_arc, arcs, destinations, how).reshape([-1, heads])
        return paddle.gather(reduced, destinations)

    shares = paddle.exp(logits - over_destination(logits.detach(), "max"))
    shares = _drop(shares / over_destination(shares, "sum"), dropout).unsqueeze(2)
    by_head = values.reshape([-1, heads, columns // heads])
    out = geometric.send_ue_recv(by_head, shares, sources, destinations, "mul", "sum")
    return out.reshape([-1, columns])


def _column(values: np.ndarray | None) -> Tensor | None:
    return None if values is None else paddle.to_tensor(values[:, None])


def _drop(x: Tensor, dropout: Dropout | None) -> Tensor:
    """The mask follows the key and the first node, and so repeats on the same ranks only."""
    if dropout is None:
        return x
    with seeded(dropout.key + int(dropout.nodes[0])):
        return functional.dropout(x, dropout.rate)
