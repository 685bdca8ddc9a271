"""The network on a target's tree of rows, after Fey et al. (2024), Relational Deep Learning.

Each branch has its own weights, and so has each link in each direction. A row takes in statistics
of the rows below it, as in Corso et al. (2020), Principal Neighbourhood Aggregation.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.models.gnn.learner import ops_for
from pgl_dist.models.gnn.model import ParameterizedLayer
from pgl_dist.models.gnn.network import Model
from pgl_dist.models.gnn.ops.interface import STATISTICS, Activation, Dropout, Ops, Tensor
from pgl_dist.models.gnn.relational.encoders import Encoded
from pgl_dist.models.gnn.relational.keys import RelationalConfig
from pgl_dist.sampling.keys import generator, stream_key

paddle = import_paddle()

Weights = Mapping[str, Tensor]
_RELU = Activation(relu=True)
_NARROWING = 4  # of the rows beyond the first layer, which are many, and each count for little


def _first_weights(rows: Encoded, size: int, out_size: int, seed: int) -> dict[str, np.ndarray]:
    random, weights = generator(seed, "weights"), {}

    def add(name: str, shape: tuple[int, ...], variance: float = 0) -> None:
        weights[name] = random.uniform(-1, 1, shape) * np.sqrt(3 * variance)

    def add_branch(rows: Encoded, path: str, width: int, width_below: int) -> None:
        columns, statistics = rows.numbers.shape[1], STATISTICS * width_below
        add(f"{path} numbers", (columns, width), 2 / (columns + width))
        add(f"{path} bias", (width,))
        # From zero, so that a category that training hardly saw adds no noise.
        if codes := rows.categories.arcs.num_sources:
            add(f"{path} categories", (codes, width))
        for number, below in enumerate(rows.below):
            add(f"{path}/{number} link", (statistics, width), 0.25 / statistics / len(rows.below))
            add_branch(below, f"{path}/{number}", width_below, max(size // _NARROWING, 1))

    add_branch(rows, "rows", size, size)
    add("hidden", (size, size), 1 / size)
    add("hidden bias", (size,))
    add("skip", (size, out_size), 0.01 / size)
    add("out", (size, out_size), 0.01 / size)
    add("out bias", (out_size,))
    return weights


def _vectors(
    ops: Ops, weights: Weights, rows: Encoded, path: str, dropouts: Iterator[Dropout]
) -> Tensor:
    """One for each row of a branch, from its columns and from the branches below."""
    total = None
    if f"{path} categories" in weights:
        total = ops.neighbor_sum(weights[f"{path} categories"], rows.categories, False)
    for number, below in enumerate(rows.below):
        vectors = _vectors(ops, weights, below, f"{path}/{number}", iter(()))
        summary = ops.summarize(vectors, below.runs)
        if dropout := next(dropouts, None):
            summary = ops.activate(summary, None, Activation(dropout=dropout))
        total = ops.affine(summary, weights[f"{path}/{number} link"], addend=total)
    numbers = ops.tensor(rows.numbers)
    return ops.affine(numbers, weights[f"{path} numbers"], weights[f"{path} bias"], _RELU, total)


def _outputs(ops: Ops, weights: Weights, rows: Encoded, dropouts: Iterator[Dropout]) -> Tensor:
    vectors = _vectors(ops, weights, rows, "rows", dropouts)
    activation = Activation(True, next(dropouts, None))
    hidden = ops.affine(vectors, weights["hidden"], weights["hidden bias"], activation)
    direct = ops.affine(vectors, weights["skip"])
    return ops.affine(hidden, weights["out"], weights["out bias"], addend=direct)


class _FlatWeights(ParameterizedLayer):
    """A schema may have hundreds of small matrices. As one tensor they cost a step far less."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.shapes = {name: values.shape for name, values in weights.items()}
        self.values = self._parameter(np.concatenate([each.ravel() for each in weights.values()]))


class RelationalModel(Model):
    def __init__(
        self, config: RelationalConfig, sample: Encoded, out_size: int, device: str
    ) -> None:
        """`sample` is any batch. It shows the tree, and the width of each branch."""
        use_paddle(device, 1)  # the cores go to the native kernels
        weights = _FlatWeights(_first_weights(sample, config.hidden_size, out_size, config.seed))
        ops = ops_for(device, config.threads or 1)
        super().__init__(weights, config, sample.numbers.shape[1], out_size, ops)

    def in_training(self, rows: Encoded, targets: np.ndarray, step: int) -> Tensor:
        """A dropout mask follows from the step and the target, whichever rank has it."""
        config = self.config
        keys = (stream_key(config.seed, "dropout", step, use) for use in range(len(rows.below) + 1))
        return self._final(
            rows, (Dropout(config.dropout, k, targets) for k in keys if config.dropout)
        )

    def outputs(self, rows: Encoded) -> np.ndarray:
        """Logits, or values in the labels' unit."""
        with paddle.no_grad():
            return np.array(self.ops.array(self._final(rows, iter(()))))

    def embeddings(self, rows: Encoded) -> np.ndarray:
        def function(ops: Ops, weights: Weights) -> Tensor:
            return _vectors(ops, weights, rows, "rows", iter(()))

        with paddle.no_grad():
            return np.array(
                self.ops.array(self.ops.call(function, self.net.values, self.net.shapes))
            )

    def _final(self, rows: Encoded, dropouts: Iterator[Dropout]) -> Tensor:
        def function(ops: Ops, weights: Weights) -> Tensor:
            return _outputs(ops, weights, rows, dropouts)

        return self._in_target_units(self.ops.call(function, self.net.values, self.net.shapes))
