"""What every GNN trainer keeps: the model, Adam's state, and the best weights so far."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from pgl_dist.config.gnn import GnnKeys
from pgl_dist.config.trainers import check_config
from pgl_dist.devices.host import default_threads, keep_freed_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.reduce import all_reduce_tensor
from pgl_dist.errors import UserError
from pgl_dist.gnn.model import GnnModel
from pgl_dist.gnn.ops.choose import ops_for
from pgl_dist.gnn.ops.interface import AdamStep, Tensor
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.stored import StoredRun, open_run
from pgl_dist.storage.tensor_file import TensorFile

paddle = import_paddle()

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_SIZES = "sizes"  # the tensor of model/ that holds the columns of the input and of the output
# A model's weights mean something else if one of these differs, even where their shapes do not.
_SHAPE_KEYS = (
    "model",
    "aggregator",
    "heads",
    "num_layers",
    "num_linear",
    "hidden_size",
    "norm",
    "skip_connection",
)


class Learner:
    """A step is `loss.backward()`, `reduce()` and `update()`. All ranks hold the same state."""

    def __init__(self, config: GnnKeys, in_size: int, out_size: int, group: Group) -> None:
        self._config, self._group = config, group
        self.model = _make_model(config, in_size, out_size, group, config.threads)
        keep_freed_memory()
        if config.init_from is not None:
            _start_from(open_run(config.init_from), self.model)
        self._weights = self.model.parameters()
        size = sum(int(weight.size) for weight in self._weights)
        self._moments = {name: paddle.zeros([size], "float32") for name in ("mean", "square")}
        self._gradient: Tensor | None = None
        self._updates = 0
        self._best: dict[str, np.ndarray] | None = None
        self.best_score: float | None = None

    def reduce(self) -> None:
        """Sums the gradients over the ranks, in one call. A missing gradient counts as zero."""
        gradients = [paddle.zeros_like(w) if (g := w.grad) is None else g for w in self._weights]
        flat = paddle.concat([gradient.flatten() for gradient in gradients])
        self._gradient = all_reduce_tensor(self._group, flat.detach())

    def update(self) -> None:
        assert self._gradient is not None, "reduce() comes first"
        self._updates += 1
        corrections = (1 - _BETA1**self._updates, 1 - _BETA2**self._updates)
        config = self._config
        step = AdamStep(
            config.learning_rate, config.weight_decay, _BETA1, _BETA2, *corrections, _EPSILON
        )
        self.model.ops.adam(step, self._gradient, self._weights, *self._moments.values())
        self._gradient = None
        if config.eval_every == 0:  # a resumed run that no longer evaluates keeps its last weights
            self._best, self.best_score = None, None
        for weight in self._weights:
            weight.clear_gradient()

    def keep_if_best(self, score: float) -> bool:
        """A tie goes to the later weights, which have trained for longer."""
        better = self.best_score is None or score >= self.best_score
        if better:
            self._best, self.best_score = _read(self.model), score
        return better

    @contextmanager
    def best(self) -> Iterator[None]:
        """Inside, the model has the best weights, or the present ones if none were kept."""
        present = _read(self.model)
        _write(self.model, self._best or present)
        try:
            yield
        finally:
            _write(self.model, present)

    def state_dict(self) -> Mapping[str, np.ndarray]:
        if self._group.rank:
            return {}
        present, widths = _read(self.model), self.model.widths
        return {
            **present,
            **{f"best.{name}": values for name, values in (self._best or present).items()},
            **{f"adam.{name}": tensor.numpy() for name, tensor in self._moments.items()},
            "adam.updates": np.array([self._updates], np.int64),
            "best_score": np.array([self.best_score is not None, self.best_score or 0], np.float64),
            _SIZES: np.array([widths[0], widths[-1]], np.int64),
        }

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        names = list(self.model.state_dict())
        _write(self.model, {name: checkpoint.tensor(name).read() for name in names})
        for name, tensor in self._moments.items():
            tensor.set_value(checkpoint.tensor(f"adam.{name}").read())
        self._updates = int(checkpoint.tensor("adam.updates").read()[0])
        kept, score = checkpoint.tensor("best_score").read().tolist()
        if kept:
            self._best = {name: checkpoint.tensor(f"best.{name}").read() for name in names}
            self.best_score = score

    def persistables(self) -> Mapping[str, str]:
        return {_SIZES: _SIZES, **{name: f"best.{name}" for name in self.model.state_dict()}}


def load_model(run: StoredRun, device: str = "cpu", threads: int | None = None) -> GnnModel:
    """The model that a finished GNN run kept."""
    config, (in_size, out_size) = _stored(run)
    model = _make_model(config, in_size, out_size, Group(device), threads)
    _load_weights(run, model)
    return model


def _make_model(
    config: GnnKeys, in_size: int, out_size: int, group: Group, threads: int | None
) -> GnnModel:
    # The native kernels have the cores. Paddle's own threads would spin between their turns.
    use_paddle(group.device, 1)
    ops = ops_for(group.device, threads or default_threads())
    return GnnModel(config, in_size, out_size, ops, group)


def _stored(run: StoredRun) -> tuple[GnnKeys, list[int]]:
    config = check_config(run.config, str(run.path / "config.yaml"))
    if not isinstance(config, GnnKeys):
        raise UserError(
            f"The run {run.path} trained {config.model}, and holds no GNN. To give its vectors "
            f"to a GNN as input, set features={run.path}."
        )
    config = config.changed(**config.model_defaults())
    return config, TensorFile(run.path / "model" / _SIZES).read().tolist()


def _start_from(run: StoredRun, model: GnnModel) -> None:
    config, sizes = _stored(run)
    own = model.config
    pairs = {name: (getattr(config, name), getattr(own, name)) for name in _SHAPE_KEYS}
    pairs["the number of features"] = (sizes[0], model.widths[0])
    pairs["the number of outputs"] = (sizes[1], model.widths[-1])
    if changes := [f"{name} is {a} there and {b} here" for name, (a, b) in pairs.items() if a != b]:
        raise UserError(
            f"init_from={run.path} holds a model of another shape: {'; '.join(changes)}. "
            "Match it, or remove init_from."
        )
    _load_weights(run, model)


def _load_weights(run: StoredRun, model: GnnModel) -> None:
    weights = _read(model)
    for name, values in weights.items():
        TensorFile(run.path / "model" / name).read_into(values)
    _write(model, weights)


def _read(model: GnnModel) -> dict[str, np.ndarray]:
    return {name: np.array(tensor.numpy()) for name, tensor in model.state_dict().items()}


def _write(model: GnnModel, weights: Mapping[str, np.ndarray]) -> None:
    for name, tensor in model.state_dict().items():
        tensor.set_value(weights[name])
