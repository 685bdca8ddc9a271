"""The network on a target's tree of rows, after Fey et al. (2024), Relational Deep Learning.

Each branch has its own weights, and so has each link in each direction. A row takes in statistics
of the rows below it, as in Corso et al. (2020), Principal Neighbourhood Aggregation.
"""

from collections.abc import Iterator

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.models.gnn.learner import ops_for
from pgl_dist.models.gnn.model import ParameterizedLayer
from pgl_dist.models.gnn.network import Model, Outputs
from pgl_dist.models.gnn.ops.interface import STATISTICS, Activation, Dropout, Ops, Tensor
from pgl_dist.models.gnn.relational.encoders import Encoded
from pgl_dist.models.gnn.relational.keys import RelationalConfig
from pgl_dist.sampling.keys import generator, stream_key

paddle = import_paddle()

_RELU = Activation(relu=True)


class BranchLayer(ParameterizedLayer):
    """A hidden vector for each row of a branch, from its columns and from the branches below."""

    def __init__(self, sample: Encoded, size: int, random: np.random.Generator) -> None:
        super().__init__()
        self.weight = self.glorot(random, sample.numbers.shape[1], size)
        self.bias = self.constant(size, 0)
        # From zero, so that a category that training hardly saw adds no noise.
        codes = sample.categories.arcs.num_sources
        self.categories = self._parameter(np.zeros((codes, size))) if codes else None
        self.below = paddle.nn.LayerList([BranchLayer(each, size, random) for each in sample.below])
        bound = np.sqrt(3 / (STATISTICS * size * max(len(sample.below), 1)))
        shape = (STATISTICS * size, size)
        self.links = paddle.nn.ParameterList(
            [self._parameter(random.uniform(-bound, bound, shape) / 2) for _ in sample.below]
        )

    def forward(self, rows: Encoded, ops: Ops, dropouts: Iterator[Dropout | None]) -> Tensor:
        total = None
        if self.categories is not None:
            total = ops.neighbor_sum(self.categories, rows.categories, False)
        for layer, weight, below in zip(self.below, self.links, rows.below, strict=True):
            summary = ops.summarize(layer(below, ops, iter(())), below.runs)
            if dropout := next(dropouts, None):
                summary = ops.activate(summary, None, Activation(dropout=dropout))
            total = ops.affine(summary, weight, addend=total)
        return ops.affine(ops.tensor(rows.numbers), self.weight, self.bias, _RELU, total)


class TreeLayers(ParameterizedLayer):
    def __init__(self, sample: Encoded, size: int, out_size: int, seed: int) -> None:
        super().__init__()
        random = generator(seed, "weights")
        self.root = BranchLayer(sample, size, random)
        self.weight, self.bias = self.glorot(random, size, size), self.constant(size, 0)
        self.out_weight = self._parameter(random.normal(0, 0.1 / size**0.5, (size, out_size)))
        self.out_bias = self.constant(out_size, 0)

    def forward(
        self, rows: Encoded, ops: Ops, dropouts: Iterator[Dropout | None]
    ) -> Outputs[Tensor]:
        hidden = self.root(rows, ops, dropouts)
        hidden = hidden + ops.affine(
            hidden, self.weight, self.bias, Activation(True, next(dropouts, None))
        )
        return Outputs(ops.affine(hidden, self.out_weight, self.out_bias), hidden)


class RelationalModel(Model):
    def __init__(
        self, config: RelationalConfig, sample: Encoded, out_size: int, device: str
    ) -> None:
        """`sample` is any batch. It shows the tree, and the width of each branch."""
        use_paddle(device, 1)  # the cores go to the native kernels
        layers = TreeLayers(sample, config.hidden_size, out_size, config.seed)
        ops = ops_for(device, config.threads or 1)
        super().__init__(layers, config, sample.numbers.shape[1], out_size, ops)

    def in_training(self, rows: Encoded, targets: np.ndarray, step: int) -> Tensor:
        """A dropout mask follows from the step and the target, whichever rank has it."""
        config = self.config
        keys = (stream_key(config.seed, "dropout", step, use) for use in range(len(rows.below) + 1))
        dropouts = (Dropout(config.dropout, key, targets) for key in keys if config.dropout)
        return self._in_target_units(self.net(rows, self.ops, dropouts).final)

    def outputs(self, rows: Encoded) -> Outputs[np.ndarray]:
        with paddle.no_grad():
            found = self.net(rows, self.ops, iter(()))
            final = self._in_target_units(found.final)
        return Outputs(np.array(self.ops.array(final)), np.array(self.ops.array(found.embeddings)))
