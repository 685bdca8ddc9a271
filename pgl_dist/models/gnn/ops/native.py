"""The operations on a CPU: csrc/gnn, run on the tensors' own memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgl_dist._native.gnn import Kernels
from pgl_dist.devices.host import simd_path
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import tensor_on_array
from pgl_dist.models.gnn.buffers import empty_floats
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

Gradients = Sequence[np.ndarray | None]
# An output and its backward pass, which takes its gradient and whether each input needs one.
Result = tuple[np.ndarray, Callable[[np.ndarray, list[bool]], Gradients]]
Forward = Callable[..., Result]


class _Memory:
    """Shows a tensor's memory to NumPy, and keeps it alive without its autograd history."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor = tensor.detach()
        if not tensor.is_contiguous():
            self._tensor = tensor = tensor.contiguous()
        self.__array_interface__ = {
            "shape": tuple(tensor.shape),
            "typestr": "<f4",
            "data": (tensor.data_ptr(), False),
            "version": 3,
        }


def _array(tensor: Tensor) -> np.ndarray:
    if tensor.dtype != paddle.float32 or not tensor.place.is_cpu_place():
        raise TypeError("the native kernels take float32 tensors on the CPU")
    if 0 in tensor.shape:
        return np.empty(tuple(tensor.shape), np.float32)
    return np.asarray(_Memory(tensor))


def _tensor(array: np.ndarray) -> Tensor:
    return tensor_on_array(np.ascontiguousarray(array, np.float32))


class _OnArrays(paddle.autograd.PyLayer):  # type: ignore[name-defined]
    """Gives Paddle's autograd a function of arrays that returns its own backward pass."""

    @staticmethod
    def forward(context: Any, function: Forward, *inputs: Tensor | None) -> Tensor:
        context.given = [x is not None for x in inputs]
        context.needed = [x is not None and not x.stop_gradient for x in inputs]
        out, context.back = function(*(None if x is None else _array(x) for x in inputs))
        return _tensor(out)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        back, context.back = context.back, None  # frees the layer's activations at once
        results = zip(
            back(_array(gradient), context.needed), context.given, context.needed, strict=True
        )
        return tuple(_tensor(g) if needed else None for g, given, needed in results if given)


def known_loss(outputs: Tensor, value: float, to_outputs: np.ndarray) -> Tensor:
    """A loss whose gradient is already worked out."""

    def backward(gradient: np.ndarray, _: list[bool]) -> Gradients:
        return (to_outputs if gradient.item() == 1 else to_outputs * gradient.item(),)

    return _OnArrays.apply(lambda _: (np.array([value]), backward), outputs)


class NativeOps:
    engine = "native"
    tensor = staticmethod(_tensor)
    array = staticmethod(_array)

    def __init__(self, threads: int) -> None:
        self._kernels = Kernels(simd_path(), threads)

    def _apply(self, forward: Forward, *inputs: Tensor | None) -> Tensor:
        return _OnArrays.apply(forward, *inputs)

    def call(self, function: Function, flat: Tensor, shapes: Shapes) -> Tensor:
        """As one node of Paddle's autograd, each of which costs as much as a small product."""

        def forward(flat: np.ndarray) -> Result:
            tape, weights, start = _Tape(self._kernels), {}, 0
            for name, shape in shapes.items():
                weights[name] = _Value(flat[start : start + math.prod(shape)].reshape(shape), True)
                start += math.prod(shape)
            out = function(tape, weights)
            # The steps refer to their tape. If it kept them, that cycle would hold their arrays.
            steps, tape.steps = tape.steps, []

            def backward(gradient: np.ndarray, _: list[bool]) -> Gradients:
                out.gradient = gradient
                while steps:
                    steps.pop().pass_back()
                return (np.concatenate([each.gradient for each in weights.values()], axis=None),)

            return out.array, backward

        return self._apply(forward, flat)

    def affine(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: Activation = IDENTITY,
        addend: Tensor | None = None,
    ) -> Tensor:
        kernels = self._kernels

        def forward(
            x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, addend: np.ndarray | None
        ) -> Result:
            used = x if addend is None else x[: len(addend)]
            out = empty_floats(len(used), weight.shape[1])
            kernels.product(
                used, weight, False, addend, bias, activation.relu, activation.dropout, out
            )
            deactivate = self._deactivator(activation, out, bias is not None)

            def backward(gradient: np.ndarray, needed: list[bool]) -> Gradients:
                gradient, to_bias = deactivate(gradient)
                to_x, to_weight = None, None
                if needed[0]:
                    to_x = empty_floats(*x.shape)
                    to_x[len(used) :] = 0
                    kernels.product(
                        gradient, weight, True, None, None, False, None, to_x[: len(used)]
                    )
                if needed[1]:
                    to_weight = empty_floats(*weight.shape)
                    kernels.outer_sum(used, gradient, to_weight)
                return to_x, to_weight, to_bias, gradient

            return out, backward

        return self._apply(forward, x, weight, bias, addend)

    def activate(self, x: Tensor, bias: Tensor | None, activation: Activation) -> Tensor:
        def forward(x: np.ndarray, bias: np.ndarray | None) -> Result:
            out = empty_floats(*x.shape)
            self._kernels.activate(x, bias, activation.relu, activation.dropout, out)
            deactivate = self._deactivator(activation, out, bias is not None)
            return out, lambda gradient, _: deactivate(gradient)

        return self._apply(forward, x, bias)

    def neighbor_sum(self, x: Tensor, terms: NeighborSum, concat_self: bool) -> Tensor:
        def backward(gradient: np.ndarray, _: list[bool]) -> Gradients:
            return (terms.backward(self._kernels, gradient, concat_self),)

        return self._apply(lambda x: (terms.forward(self._kernels, x, concat_self), backward), x)

    def neighbor_max(self, x: Tensor, arcs: Arcs) -> Tensor:
        def forward(x: np.ndarray) -> Result:
            out = empty_floats(arcs.num_destinations, x.shape[1])
            winners = self._kernels.maximum(arcs.adjacency, x, out)

            def backward(gradient: np.ndarray, _: list[bool]) -> Gradients:
                to_x = empty_floats(arcs.num_sources, gradient.shape[1])
                self._kernels.maximum_back(arcs.adjacency, winners, gradient, to_x)
                return (to_x,)

            return out, backward

        return self._apply(forward, x)

    def summarize(self, x: Tensor, runs: Runs) -> Tensor:
        def forward(x: np.ndarray) -> Result:
            out = empty_floats(len(runs.offsets) - 1, STATISTICS * x.shape[1])
            job = (*runs, DECAY, LEAST_VARIANCE, x, out)
            self._kernels.summarize(*job)
            sums = np.s_[:, -x.shape[1] :]
            raised = out[sums] + 1
            out[sums] = np.log(raised)

            def backward(gradient: np.ndarray, _: list[bool]) -> Gradients:
                gradient, to_x = gradient.copy(), empty_floats(*x.shape)
                gradient[sums] /= raised
                self._kernels.summarize_back(*job, gradient, to_x)
                return (to_x,)

            return out, backward

        return self._apply(forward, x)

    def attend(self, values: Tensor, scores: Tensor, arcs: Arcs, dropout: Dropout | None) -> Tensor:
        def forward(values: np.ndarray, scores: np.ndarray) -> Result:
            shares = empty_floats(len(arcs.sources), scores.shape[1] // 2)
            out = empty_floats(arcs.num_destinations, values.shape[1])
            job = (arcs.adjacency, values, scores, shares, dropout)
            self._kernels.attend(*job, out)

            def backward(gradient: np.ndarray, _: list[bool]) -> Gradients:
                results = empty_floats(*values.shape), empty_floats(*scores.shape)
                self._kernels.attend_back(*job, *arcs.reversed_with_order, gradient, *results)
                return results

            return out, backward

        return self._apply(forward, values, scores)

    def layer_norm(self, x: Tensor, gain: Tensor) -> Tensor:
        def forward(x: np.ndarray, gain: np.ndarray) -> Result:
            normal, out = empty_floats(*x.shape), empty_floats(*x.shape)
            inverse = empty_floats(len(x))
            self._kernels.normalize(x, gain, normal, inverse, out)

            def backward(gradient: np.ndarray, _: list[bool]) -> Gradients:
                to_x, to_gain = empty_floats(*gradient.shape), empty_floats(1, len(gain))
                self._kernels.normalize_back(gradient, gain, normal, inverse, to_x, to_gain)
                return to_x, to_gain[0]

            return out, backward

        return self._apply(forward, x, gain)

    def cross_entropy(
        self, logits: Tensor, labels: np.ndarray, scale: float
    ) -> tuple[Tensor, float, float]:
        to_logits = empty_floats(*logits.shape)
        summed, right = self._kernels.cross_entropy(_array(logits), labels, scale, to_logits)
        return known_loss(logits, summed * scale, to_logits), summed, right

    def adam(
        self, step: AdamStep, gradient: Tensor, weights: list[Tensor], mean: Tensor, square: Tensor
    ) -> None:
        gradients, means, squares = _array(gradient), _array(mean), _array(square)
        run = slice(0, 0)
        for values in map(_array, weights):
            run = slice(run.stop, run.stop + values.size)
            self._kernels.adam(step, gradients[run], values, means[run], squares[run])

    def _deactivator(
        self, activation: Activation, result: np.ndarray, biased: bool
    ) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]:
        """From a result's gradient to the gradients of the activation's input and of its bias."""
        kernels, dropout = self._kernels, activation.dropout
        # A gradient passes where the result is positive: neither the ReLU nor dropout zeroed it.
        passed = result if activation.relu else None

        def deactivate(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
            sums = empty_floats(1, gradient.shape[1])
            if passed is not None:
                scale = 1 / (1 - dropout.rate) if dropout else 1
                out = empty_floats(*passed.shape)
                kernels.gate(gradient, passed, scale, out, sums)
                return out, sums[0]
            if dropout:
                out = empty_floats(*gradient.shape)
                kernels.activate(gradient, None, False, dropout, out)
                gradient = out
            if biased:
                kernels.column_sums(gradient, sums)
            return gradient, sums[0] if biased else None

        return deactivate


@dataclass(eq=False)
class _Value:
    array: np.ndarray
    needs_gradient: bool = False
    gradient: Any = None


class _Step(NamedTuple):
    out: _Value
    back: Callable[[np.ndarray, list[bool]], Gradients]
    inputs: Sequence[_Value | None]

    def pass_back(self) -> None:
        needed = [x is not None and x.needs_gradient for x in self.inputs]
        for x, to_x in zip(self.inputs, self.back(self.out.gradient, needed), strict=True):
            if x is not None and x.needs_gradient:
                x.gradient = to_x if x.gradient is None else x.gradient + to_x


class _Tape(NativeOps):
    """The same operations on `_Value`s. It notes each one, for a backward pass without Paddle."""

    tensor = staticmethod(_Value)

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self.steps: list[_Step] = []

    def _apply(self, forward: Forward, *inputs: _Value | None) -> _Value:
        out, back = forward(*(x and x.array for x in inputs))
        self.steps.append(_Step(_Value(out, True), back, inputs))
        return self.steps[-1].out
