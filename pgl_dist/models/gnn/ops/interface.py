"""The differentiable operations that layers are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgl_dist.models.gnn.neighbor_sum import Arcs, NeighborSum

Tensor = Any
Shapes = Mapping[str, tuple[int, ...]]
Function = Callable[["Ops", Mapping[str, Tensor]], Tensor]


class Dropout(NamedTuple):
    rate: float
    key: int
    nodes: np.ndarray  # int32: the graph's row for each row of the input; it may be longer


@dataclass(frozen=True)
class Activation:
    """A ReLU, and then dropout."""

    relu: bool = False
    dropout: Dropout | None = None


IDENTITY = Activation()


class Runs(NamedTuple):
    """Consecutive runs of a matrix's rows."""

    offsets: np.ndarray  # int64 [runs + 1]
    weights: np.ndarray  # float32 [rows], positive


STATISTICS = 5  # of `Ops.summarize`
DECAY = 0.85  # in its recent mean, a row counts this much of the one before it
LEAST_VARIANCE = 0.01  # keeps the slope of the root finite


class AdamStep(NamedTuple):
    rate: float
    decay: float
    beta1: float
    beta2: float
    first_correction: float
    second_correction: float
    epsilon: float


class Ops(Protocol):
    """NativeOps on a CPU, and PaddleOps on any device. Tensors are float32 matrices."""

    engine: str

    def tensor(self, array: np.ndarray) -> Tensor:
        """On a CPU the result shares the array's memory."""

    def array(self, tensor: Tensor) -> np.ndarray:
        """On a CPU the result may share the tensor's memory."""

    def call(self, function: Function, flat: Tensor, shapes: Shapes) -> Tensor:
        """Gives `function` the pieces of `flat` by name. It may use only the Ops it is given."""

    def affine(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: Activation = IDENTITY,
        addend: Tensor | None = None,
    ) -> Tensor:
        """activation(x weight + bias + addend), on as many rows of `x` as an addend has."""

    def activate(self, x: Tensor, bias: Tensor | None, activation: Activation) -> Tensor: ...

    def neighbor_sum(self, x: Tensor, terms: NeighborSum, concat_self: bool) -> Tensor:
        """`concat_self` puts each destination's own row to the left of its sum."""

    def neighbor_max(self, x: Tensor, arcs: Arcs) -> Tensor:
        """The largest of weight * x[source] in each column, or 0 where there are no arcs."""

    def summarize(self, x: Tensor, runs: Runs) -> Tensor:
        """Side by side: each run's mean, recent mean, deviation, maximum and log(1 + sum).

        `x` may not be negative. An empty run gives zeros.
        """

    def attend(self, values: Tensor, scores: Tensor, arcs: Arcs, dropout: Dropout | None) -> Tensor:
        """`scores` has a node's score as a source for each head, and then as a destination."""

    def layer_norm(self, x: Tensor, gain: Tensor) -> Tensor: ...

    def cross_entropy(
        self, logits: Tensor, labels: np.ndarray, scale: float
    ) -> tuple[Tensor, float, float]:
        """The scaled sum of the losses, their plain sum, and the right answers. -1 is no label."""

    def adam(
        self, step: AdamStep, gradient: Tensor, weights: list[Tensor], mean: Tensor, square: Tensor
    ) -> None:
        """Updates in place. The other tensors are flat, and follow the order of `weights`."""
