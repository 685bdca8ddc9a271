"""What every GNN trainer keeps: the model, its optimizer, and the best weights so far."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Generic, TypeVar

import numpy as np

from pgl_dist.config.families import check_config
from pgl_dist.config.user_models import Factory, ModelSource, import_factory
from pgl_dist.devices.host import default_threads, keep_freed_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.reduce import all_reduce_tensor
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.model import BuiltInModel
from pgl_dist.models.gnn.network import Model, Network
from pgl_dist.models.gnn.ops.interface import Ops, Tensor
from pgl_dist.models.gnn.ops.native import NativeOps
from pgl_dist.models.gnn.ops.stock import PaddleOps
from pgl_dist.models.gnn.optimizers import Adam, optimizer_for
from pgl_dist.models.gnn.tasks.choose import Task
from pgl_dist.models.gnn.user_model import build_user_model
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.run import Run, load_run
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.training.resuming import resumes_from_checkpoint
from pgl_dist.training.trainer import Inputs

paddle = import_paddle()

Learned = TypeVar("Learned", bound=Model)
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
    "residual",
)


class Learner(Generic[Learned]):
    """A step is `loss.backward()`, `reduce()` and `update()`. All ranks hold the same state."""

    def __init__(self, model: Learned, group: Group, typed: Collection[str] = ()) -> None:
        """`typed` are the keys that the user set."""
        self.model, self._config, self._group = model, model.config, group
        keep_freed_memory()
        self._weights = [w for w in self.model.parameters() if not w.stop_gradient]
        self._optimizer = optimizer_for(self.model, self._weights, typed)
        self._gradient: Tensor | None = None
        self._best: dict[str, np.ndarray] | None = None
        self.best_score: float | None = None
        self.stalled = 0  # evaluations since the score last rose

    def reduce(self) -> None:
        """Sums the gradients over the ranks, in one call. A missing gradient counts as zero."""
        gradients = [_gradient_of(weight) for weight in self._weights]
        flat = paddle.concat([gradient.flatten() for gradient in gradients])
        self._gradient = all_reduce_tensor(self._group, flat.detach())

    def update(self) -> None:
        assert self._gradient is not None, "reduce() comes first"
        self._optimizer.step(self._gradient)
        self._gradient = None
        # A resumed run that no longer evaluates keeps its last weights.
        if self._config.eval_every == 0:
            self._best, self.best_score = None, None
        for weight in self._weights:
            weight.clear_gradient()

    def share_statistics(self) -> None:
        """Copies rank 0's untrained tensors, such as batch norm's statistics, to all ranks."""
        if self._config.built_in or self._group.size == 1:
            return
        for tensor in self.model.tensors().values():
            if tensor.stop_gradient and tensor.dtype == paddle.float32:
                own = paddle.zeros_like(tensor) if self._group.rank else tensor.clone()
                tensor.set_value(all_reduce_tensor(self._group, own))

    def keep_if_best(self, score: float) -> bool:
        """A tie goes to the later weights, which have trained for longer."""
        better = self.best_score is None or score >= self.best_score
        self.stalled = 0 if better and score != self.best_score else self.stalled + 1
        if better:
            self._best, self.best_score = _read(self.model), score
        return better

    def best(self) -> AbstractContextManager[None]:
        """Inside, the model has the best weights, or the present ones if none were kept."""
        self.share_statistics()
        return self._holding(self._best)

    @contextmanager
    def _holding(self, weights: Mapping[str, np.ndarray] | None) -> Iterator[None]:
        present = _read(self.model)
        _write(self.model, weights or present)
        try:
            yield
        finally:
            _write(self.model, present)

    def state_dict(self) -> Mapping[str, np.ndarray]:
        if self._group.rank:
            return {}
        present = _read(self.model)
        return {
            **present,
            **{f"best.{name}": values for name, values in (self._best or present).items()},
            **self._optimizer.state_dict(),
            "stalled": np.array([self.stalled], np.int64),
            "best_score": np.array([self.best_score is not None, self.best_score or 0], np.float64),
            _SIZES: np.array([self.model.in_size, self.model.out_size], np.int64),
        }

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        names = list(self.model.tensors())
        _write(self.model, {name: checkpoint.tensor(name).read() for name in names})
        self._optimizer.load_state_dict(checkpoint)
        self.stalled = int(checkpoint.tensor("stalled").read()[0])
        kept, score = checkpoint.tensor("best_score").read().tolist()
        if kept:
            self._best = {name: checkpoint.tensor(f"best.{name}").read() for name in names}
            self.best_score = score

    def persistables(self) -> Mapping[str, str]:
        return {_SIZES: _SIZES, **{name: f"best.{name}" for name in self.model.tensors()}}


class AveragingLearner(Learner[Learned]):
    """Evaluates and keeps a moving average of the weights, which is steadier than the last ones."""

    def __init__(self, model: Learned, group: Group, horizon: int) -> None:
        """The average reaches about `horizon` steps back."""
        super().__init__(model, group)
        self._horizon, self._steps = horizon, 0
        self._average = _read(model)
        self._refitted: dict[str, np.ndarray] = {}

    def update(self) -> None:
        super().update()
        self._steps += 1
        share = max(1 / self._horizon, 4 / (self._steps + 3))  # the random start is soon forgotten
        for name, tensor in self.model.tensors().items():
            self._average[name] += share * (self.model.ops.array(tensor) - self._average[name])

    def averaged(self) -> AbstractContextManager[None]:
        return self._holding(self._average)

    def best(self) -> AbstractContextManager[None]:
        return self._holding(self._best or self._average)

    @contextmanager
    def refitting(self, rate_share: float) -> Iterator["AveragingLearner[Learned]"]:
        """Another learner, which starts from the best weights. The run keeps its average."""
        with self.best():
            other = AveragingLearner(self.model, self._group, self._horizon)
            other._optimizer = Adam(self.model, self._weights, rate_share)
            yield other
            self._refitted = other._average

    def final(self) -> AbstractContextManager[None]:
        return self._holding(self._refitted) if self._refitted else self.best()

    def persistables(self) -> Mapping[str, str]:
        return {**super().persistables(), **{name: f"refitted.{name}" for name in self._refitted}}

    def state_dict(self) -> Mapping[str, np.ndarray]:
        if self._group.rank:
            return {}
        best = {f"best.{name}": values for name, values in (self._best or self._average).items()}
        average = {f"average.{name}": values for name, values in self._average.items()}
        steps = {"average_steps": np.array([self._steps], np.int64)}
        refitted = {f"refitted.{name}": values for name, values in self._refitted.items()}
        return {**super().state_dict(), **best, **average, **steps, **refitted}

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        super().load_state_dict(checkpoint)
        for name, values in self._average.items():
            values[:] = checkpoint.tensor(f"average.{name}").read()
        self._steps = int(checkpoint.tensor("average_steps").read()[0])


def graph_learner(
    config: GnnKeys, in_size: int, task: Task, inputs: Inputs, group: Group
) -> Learner[Network]:
    typed = () if config.resume else inputs.typed_keys
    factory = None if config.built_in else import_factory(inputs.model or config.model)
    model = _make_model(config, in_size, task.out_size, group, factory, typed)
    task.prepare(model)
    if config.init_from is not None and not resumes_from_checkpoint(config):
        _start_from(load_run(config.init_from), model)
    return Learner(model, group, typed)


def load_model(
    run: Run,
    device: str = "cpu",
    threads: int | None = None,
    factory: ModelSource | None = None,
) -> Network:
    """The model that a finished GNN run kept. A user's own model needs its `factory`."""
    config, (in_size, out_size) = _stored(run)
    factory = factory or run.own_model
    if config.built_in and factory is not None:
        raise UserError(f"The run {run.path} trained the built-in {config.model}. Give no model.")
    if not config.built_in and factory is None:
        raise UserError(
            f"The run {run.path} trained a model of its own, and opening a run imports no code. If "
            f"you trust that code, give --model {config.model}, or model= in Python."
        )
    make = None if factory is None else import_factory(factory)
    model = _make_model(config.changed(threads=threads), in_size, out_size, Group(device), make, ())
    load_weights(run, model)
    return model


def ops_for(device: str, threads: int) -> Ops:
    return PaddleOps() if device == "gpu" else NativeOps(threads)


def _make_model(
    config: GnnKeys,
    in_size: int,
    out_size: int,
    group: Group,
    factory: Factory | None,
    typed: Collection[str],
) -> Network:
    threads = config.threads or default_threads()
    # A built-in model gives the cores to the native kernels, and Paddle's threads would only spin.
    use_paddle(group.device, threads if factory else 1)
    ops = ops_for(group.device, threads)
    if factory:
        net = build_user_model(factory, config, in_size, out_size, typed)
    else:
        net = BuiltInModel(config, in_size, out_size, ops, group)
    return Network(net, config, in_size, out_size, ops, group.rank)


def _stored(run: Run) -> tuple[GnnKeys, list[int]]:
    config = check_config(run.config, str(run.path / "config.yaml"))
    if not isinstance(config, GnnKeys):
        raise UserError(
            f"The run {run.path} trained {config.model}, and holds no GNN. To give its vectors "
            f"to a GNN as input, set features={run.path}."
        )
    config = config.changed(**config.dependent_defaults())
    return config, TensorFile(run.file("model") / _SIZES).read().tolist()


def _start_from(run: Run, model: Network) -> None:
    config, sizes = _stored(run)
    own = model.config
    pairs = {name: (getattr(config, name), getattr(own, name)) for name in _SHAPE_KEYS}
    pairs["edge_sets"] = (config.edge_sets or [], own.edge_sets or [])
    pairs["the number of features"] = (sizes[0], model.in_size)
    pairs["the number of outputs"] = (sizes[1], model.out_size)
    pairs["regression"] = (config.predicts_numbers, own.predicts_numbers)
    changes = [f"{name} is {a} there and {b} here" for name, (a, b) in pairs.items() if a != b]
    if changes:
        raise UserError(
            f"init_from={run.path} holds a model of another shape: {'; '.join(changes)}. "
            "Match it, or remove init_from."
        )
    load_weights(run, model)


def load_weights(run: Run, model: Model) -> None:
    folder = run.file("model")
    stored = {path.name: TensorFile(path) for path in folder.iterdir() if path.name != _SIZES}
    tensors = model.tensors()
    for name in sorted({*stored, *tensors}):
        there = tuple(stored[name].shape) if name in stored else None
        here = (tuple(tensors[name].shape) or (1,)) if name in tensors else None
        if there != here:
            advice = (
                "Restore the run from a copy" if model.config.built_in else "Give the same code"
            )
            raise UserError(
                f"The model is not the one that {run.path} trained: {name} is "
                f"{there or 'missing'} there and {here or 'missing'} here. {advice}."
            )
    _write(model, {name: file.read() for name, file in stored.items()})


def _gradient_of(weight: Tensor) -> Tensor:
    gradient = weight.grad
    return paddle.zeros_like(weight) if gradient is None else gradient


def _read(model: Model) -> dict[str, np.ndarray]:
    return {name: np.array(tensor.numpy()) for name, tensor in model.tensors().items()}


def _write(model: Model, weights: Mapping[str, np.ndarray]) -> None:
    for name, tensor in model.tensors().items():
        tensor.set_value(weights[name].reshape(tensor.shape))
