"""Turns the summed gradient into a step: by our Adam, or by the optimizer of a user's model."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.network import Model
from pgl_dist.models.gnn.ops.interface import AdamStep, Tensor
from pgl_dist.models.gnn.user_model import call_with_keys
from pgl_dist.runs.checkpoints import Checkpoint

paddle = import_paddle()

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_SCHEDULE = "LR_Scheduler"  # its name in a Paddle optimizer's state


def optimizer_for(
    model: Model, weights: list[Tensor], typed: Collection[str]
) -> "Adam | OwnOptimizer":
    """Its `step` takes a flat gradient, in the order of `weights`. The user set `typed`."""
    make = model.hook("optimizer")
    if make:
        with paddle.utils.unique_name.guard():
            made = call_with_keys(make, model.config, ("learning_rate", "weight_decay"), typed, [])
        return OwnOptimizer(made, weights)
    return Adam(model, weights)


class Adam:
    """One pass over all weights, with the L2 penalty added to the gradient."""

    def __init__(self, model: Model, weights: list[Tensor], rate_share: float = 1) -> None:
        self._config, self._ops, self._weights = model.config, model.ops, weights
        self._rate = rate_share * model.config.learning_rate
        size = sum(int(weight.size) for weight in weights)
        self._moments = {name: paddle.zeros([size], "float32") for name in ("mean", "square")}
        self._updates = 0

    def step(self, gradient: Tensor) -> None:
        self._updates += 1
        step = AdamStep(
            rate=self._rate,
            decay=self._config.weight_decay,
            beta1=_BETA1,
            beta2=_BETA2,
            first_correction=1 - _BETA1**self._updates,
            second_correction=1 - _BETA2**self._updates,
            epsilon=_EPSILON,
        )
        moments = self._moments
        self._ops.adam(step, gradient, self._weights, moments["mean"], moments["square"])

    def state_dict(self) -> Mapping[str, np.ndarray]:
        moments = {f"adam.{name}": tensor.numpy() for name, tensor in self._moments.items()}
        return {**moments, "adam.updates": np.array([self._updates], np.int64)}

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        for name, tensor in self._moments.items():
            tensor.set_value(checkpoint.tensor(f"adam.{name}").read())
        self._updates = int(checkpoint.tensor("adam.updates").read()[0])


class OwnOptimizer:
    """A Paddle optimizer, or one with its schedule, which advances after every step."""

    def __init__(self, made: Any, weights: list[Tensor]) -> None:
        self._optimizer, self._schedule = made if isinstance(made, tuple) else (made, None)
        self._weights, self._updates = weights, 0
        self._loaded: dict[str, np.ndarray] = {}
        if not isinstance(self._optimizer, paddle.optimizer.Optimizer):
            raise UserError(
                f"The model's optimizer() gave a {type(made).__name__}. It should give a "
                "paddle.optimizer.Optimizer over self.parameters()."
            )
        if self._schedule is None and _SCHEDULE in self._optimizer.state_dict():
            raise UserError(
                "The model's optimizer has a schedule that nothing would advance. Let optimizer() "
                "return (optimizer, schedule)."
            )

    def step(self, gradient: Tensor) -> None:
        for weight in self._weights:
            weight.clear_gradient()
        # The derivative of this sum puts each weight's piece of `gradient` into its `grad`.
        (paddle.concat([weight.flatten() for weight in self._weights]) * gradient).sum().backward()
        # The first step names the optimizer's state, and a resumed job must find the same names.
        with paddle.utils.unique_name.guard():
            self._optimizer.step()
        self._advance(1)
        self._loaded = {}

    def state_dict(self) -> Mapping[str, np.ndarray]:
        state = self._optimizer.state_dict()
        tensors = self._loaded or {n: t.numpy() for n, t in state.items() if paddle.is_tensor(t)}
        named = {f"optimizer.state.{name}": values for name, values in tensors.items()}
        return {**named, "optimizer.updates": np.array([self._updates], np.int64)}

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        self._advance(int(checkpoint.tensor("optimizer.updates").read()[0]))
        self._loaded = {
            name.removeprefix("optimizer.state."): checkpoint.tensor(name).read()
            for name in checkpoint.checksums
            if name.startswith("optimizer.state.")
        }
        state = {name: paddle.to_tensor(values) for name, values in self._loaded.items()}
        schedule = {_SCHEDULE: self._schedule.state_dict()} if self._schedule else {}
        self._optimizer.set_state_dict(state | schedule)

    def _advance(self, steps: int) -> None:
        self._updates += steps
        for _ in range(steps if self._schedule else 0):
            self._schedule.step()
