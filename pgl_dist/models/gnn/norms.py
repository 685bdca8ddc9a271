"""Layer norm, and batch norm over the rows of all ranks."""

from collections.abc import Callable
from typing import Any

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.reduce import all_reduce_tensor
from pgl_dist.models.gnn.layers import ParameterizedLayer
from pgl_dist.models.gnn.ops.interface import Activation, Ops, Tensor

paddle = import_paddle()

_EPSILON = 1e-5
_MOMENTUM = 0.1


class LayerNorm(ParameterizedLayer):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.gain, self.shift = self.constant(size, 1), self.constant(size, 0)

    def forward(self, x: Tensor, ops: Ops, activation: Activation, training: bool) -> Tensor:
        return ops.activate(ops.layer_norm(x, self.gain), self.shift, activation)


class BatchNorm(ParameterizedLayer):
    """In training every rank must call it, forward and backward, even with no rows."""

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
