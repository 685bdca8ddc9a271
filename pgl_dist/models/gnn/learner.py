"""What every GNN trainer keeps: the model, its optimizer, and the best weights so far."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from pgl_dist.config.families import check_config
from pgl_dist.config.user_models import Factory, ModelSource, import_factory
from pgl_dist.devices.host import default_threads, keep_freed_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.reduce import all_reduce_tensor
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.model import GnnModel
from pgl_dist.models.gnn.network import Network
from pgl_dist.models.gnn.ops.choose import ops_for
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.optimizers import optimizer_for
from pgl_dist.models.gnn.user_model import UserModel
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.run import Run, load_run
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.training.resuming import resumes_from_checkpoint

paddle = import_paddle()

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


class Learner:
    """A step is `loss.backward()`, `reduce()` and `update()`. All ranks hold the same state."""

    def __init__(
        self,
        config: GnnKeys,
        in_size: int,
        out_size: int,
        group: Group,
        prepare: Callable[[Network], None],
        factory: Factory | None = None,
    ) -> None:
        """`prepare` is given the new model, before `init_from` replaces its state."""
        self._config, self._group = config, group
        factory = None if config.built_in else import_factory(factory or config.model)
        self.model = _make_model(config, in_size, out_size, group, config.threads, factory)
        keep_freed_memory()
        prepare(self.model)
        if config.init_from is not None and not resumes_from_checkpoint(config):
            _start_from(load_run(config.init_from), self.model)
        self._weights = [w for w in self.model.parameters() if not w.stop_gradient]
        self._optimizer = optimizer_for(self.model, self._weights)
        self._gradient: Tensor | None = None
        self._best: dict[str, np.ndarray] | None = None
        self.best_score: float | None = None
        self.stalled = 0  # evaluations since the score last rose

    def reduce(self) -> None:
        """Sums the gradients over the ranks, in one call. A missing gradient counts as zero."""
        gradients = [paddle.zeros_like(w) if (g := w.grad) is None else g for w in self._weights]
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
        for tensor in self.model.state_dict().values():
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

    @contextmanager
    def best(self) -> Iterator[None]:
        """Inside, the model has the best weights, or the present ones if none were kept."""
        self.share_statistics()
        present = _read(self.model)
        _write(self.model, self._best or present)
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
        names = list(self.model.state_dict())
        _write(self.model, {name: checkpoint.tensor(name).read() for name in names})
        self._optimizer.load_state_dict(checkpoint)
        if "stalled" in checkpoint.checksums:  # format 1 lacks it
            self.stalled = int(checkpoint.tensor("stalled").read()[0])
        kept, score = checkpoint.tensor("best_score").read().tolist()
        if kept:
            self._best = {name: checkpoint.tensor(f"best.{name}").read() for name in names}
            self.best_score = score

    def persistables(self) -> Mapping[str, str]:
        return {_SIZES: _SIZES, **{name: f"best.{name}" for name in self.model.state_dict()}}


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
    model = _make_model(config, in_size, out_size, Group(device), threads, make)
    _load_weights(run, model)
    return model


def _make_model(
    config: GnnKeys,
    in_size: int,
    out_size: int,
    group: Group,
    threads: int | None,
    factory: Factory | None,
) -> Network:
    threads = threads or default_threads()
    # A built-in model gives the cores to the native kernels, and Paddle's threads would only spin.
    use_paddle(group.device, threads if factory else 1)
    ops = ops_for(group.device, threads)
    if factory:
        return UserModel(factory, config, in_size, out_size, ops, group)
    return GnnModel(config, in_size, out_size, ops, group)


def _stored(run: Run) -> tuple[GnnKeys, list[int]]:
    config = check_config(run.config, str(run.path / "config.yaml"))
    if not isinstance(config, GnnKeys):
        raise UserError(
            f"The run {run.path} trained {config.model}, and holds no GNN. To give its vectors "
            f"to a GNN as input, set features={run.path}."
        )
    config = config.changed(**config.dependent_defaults())
    return config, TensorFile(run.path / "model" / _SIZES).read().tolist()


def _start_from(run: Run, model: Network) -> None:
    config, sizes = _stored(run)
    own = model.config
    pairs = {name: (getattr(config, name), getattr(own, name)) for name in _SHAPE_KEYS}
    pairs["the number of features"] = (sizes[0], model.in_size)
    pairs["the number of outputs"] = (sizes[1], model.out_size)
    pairs["regression"] = (config.predicts_numbers, own.predicts_numbers)
    if changes := [f"{name} is {a} there and {b} here" for name, (a, b) in pairs.items() if a != b]:
        raise UserError(
            f"init_from={run.path} holds a model of another shape: {'; '.join(changes)}. "
            "Match it, or remove init_from."
        )
    _load_weights(run, model)


def _load_weights(run: Run, model: Network) -> None:
    weights = _read(model)
    stored = {path.name for path in (run.path / "model").iterdir()} - {_SIZES}
    for name in sorted(stored | set(weights) if isinstance(model, UserModel) else ()):
        there = tuple(TensorFile(run.path / "model" / name).shape) if name in stored else None
        here = (weights[name].shape or (1,)) if name in weights else None
        if there != here:
            raise UserError(
                f"The model is not the one that {run.path} trained: {name} is "
                f"{there or 'missing'} there and {here or 'missing'} here. Give the same code."
            )
    for name, values in weights.items():
        TensorFile(run.path / "model" / name).read_into(np.atleast_1d(values))
    _write(model, weights)


def _read(model: Network) -> dict[str, np.ndarray]:
    return {name: np.array(tensor.numpy()) for name, tensor in model.state_dict().items()}


def _write(model: Network, weights: Mapping[str, np.ndarray]) -> None:
    for name, tensor in model.state_dict().items():
        tensor.set_value(weights[name].reshape(tensor.shape))
