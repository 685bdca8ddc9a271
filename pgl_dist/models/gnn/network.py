"""The one wrapper of a GNN's layer, built in or the user's, for trainers, inference and exports."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Generic, TypeVar

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import seeded
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.arc_sets import ArcSets
from pgl_dist.models.gnn.blocks import Blocks, Exchange, KernelBlock, TensorBlock
from pgl_dist.models.gnn.keys import GnnKeys, LearnerKeys
from pgl_dist.models.gnn.neighbor_sum import in_units
from pgl_dist.models.gnn.ops.interface import Ops, Tensor
from pgl_dist.models.gnn.sparse_rows import SparseRows
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.keys import stream_key

paddle = import_paddle()

Features = Tensor | np.ndarray | SparseRows
Values = TypeVar("Values")


@dataclass(frozen=True)
class Outputs(Generic[Values]):
    """Two layers' outputs, as tensors or as matrices of all nodes."""

    final: Values  # logits, values in the targets' units, or embeddings if it learns from edges
    embeddings: Values


class Model(paddle.nn.Layer):  # type: ignore[name-defined]
    """What a learner and a task need of a network, whatever its input is."""

    def __init__(
        self, net: Any, config: LearnerKeys, in_size: int, out_size: int, ops: Ops
    ) -> None:
        super().__init__()
        self.net = net
        self.config, self.ops = config, ops
        self.in_size, self.out_size = in_size, out_size
        if config.predicts_numbers:  # the layers learn standardised targets
            self.register_buffer("target_mean", paddle.zeros([out_size], "float32"))
            self.register_buffer("target_scale", paddle.ones([out_size], "float32"))

    def hook(self, name: str) -> Callable[..., Any] | None:
        """One of the optional methods."""
        found = getattr(self.net, name, None)
        return found if inspect.isroutine(found) else None  # a sublayer of that name is no hook

    def tensors(self) -> dict[str, Tensor]:
        """The weights and the statistics, by the names that a run stores them under."""
        prefix = "net." if self.config.built_in else ""
        return {name.removeprefix(prefix): tensor for name, tensor in self.state_dict().items()}

    def _in_target_units(self, x: Tensor) -> Tensor:
        if not self.config.predicts_numbers or not x.shape[0]:
            return x
        return x * self.target_scale + self.target_mean


class Network(Model):
    """`net` has `forward(blocks, x)`, and may have the methods `layer`, `loss` and `optimizer`."""

    config: GnnKeys

    def __init__(
        self, net: Any, config: GnnKeys, in_size: int, out_size: int, ops: Ops, rank: int = 0
    ) -> None:
        super().__init__(net, config, in_size, out_size, ops)
        self._rank = rank
        self.arc_sets = ArcSets(config.edge_sets or [])  # whoever has the graph replaces this
        self.layer_wise = self.hook("layer") is not None
        self.widths = self._try_out()  # the columns of each layer's output, if it is `layer_wise`

    def in_training(
        self,
        blocks: Sequence[Block | None],
        x: Features,
        step: int,
        rows: np.ndarray | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """The final outputs, with the step's dropout. See `Blocks` for `blocks` and `rows`."""
        given = Blocks(self._kernel_blocks(blocks, exchange), self.ops, step, rows)
        self.net.train()
        key = stream_key(self.config.seed, "dropout", step, self._rank)
        with nullcontext() if self.config.built_in else seeded(key):
            return self._in_target_units(self.net(given, self._tensor(x)))

    def outputs(
        self, blocks: Sequence[Block | None], x: Features, exchange: Exchange | None = None
    ) -> Outputs[Tensor]:
        """In evaluation."""
        given = self._kernel_blocks(blocks, exchange)
        if not self.layer_wise:
            final = self._evaluate(Blocks(given, self.ops), x)
            return Outputs(final, final)
        given += [None] * self.config.num_linear
        return self.through_layers(x, lambda index, x: self._layer(index, given[index], x))

    def layer(self, index: int, block: Block | None, x: Features) -> Tensor:
        """One layer's output in evaluation. A plain layer has no block."""
        return self._layer(index, self._kernel_blocks([block], None)[0], x)

    @paddle.jit.not_to_static
    def on_tensors(self, blocks: Sequence[TensorBlock], x: Tensor) -> Tensor:
        """The final outputs in evaluation, by stock operators that `paddle.jit.save` can trace."""
        scaled = [block.in_units(self.config.unit) for block in blocks]
        return self._evaluate(Blocks(scaled, TensorBlock.ops), x)

    def through_layers(self, x: Values, apply: Callable[[int, Values], Values]) -> Outputs[Values]:
        """`apply` takes a layer's number and its input, and gives its output."""
        for index in range(self.config.num_layers):
            x = apply(index, x)
            if index == self.config.embedding_layer:
                embeddings = x
        return Outputs(x, embeddings)

    def _evaluate(self, blocks: Blocks, x: Features) -> Tensor:
        self.net.eval()
        return self._in_target_units(self.net(blocks, self._tensor(x)))

    def _layer(self, index: int, block: TensorBlock | None, x: Features) -> Tensor:
        self.net.eval()
        x = self.net.layer(index, block, self._tensor(x))
        return self._in_target_units(x) if index == self.config.num_layers - 1 else x

    def _kernel_blocks(
        self, blocks: Sequence[Block | None], exchange: Exchange | None
    ) -> list[TensorBlock | None]:
        unit = self.config.unit
        # Preprocessed features already hold the other ranks' rows.
        exchanges = [None if self.config.preprocess else exchange] + [exchange] * (len(blocks) - 1)
        return [
            None
            if block is None
            else KernelBlock(in_units(block, unit), self.ops, fetch, self.arc_sets)
            for block, fetch in zip(blocks, exchanges, strict=True)
        ]

    def _tensor(self, x: Features) -> Tensor | SparseRows:
        return self.ops.tensor(x) if isinstance(x, np.ndarray) else x

    def _try_out(self) -> list[int]:
        """Runs the model on a path, which shows its widths and any mistake in its shapes."""
        config, hops = self.config, self.config.graph_layers
        blocks = self._kernel_blocks([_path(hops + 1 - index) for index in range(hops)], None)
        x = self.ops.tensor(np.random.default_rng(0).random((2 + hops, self.in_size), np.float32))
        widths = []
        with paddle.no_grad():
            self.net.eval()
            final = self.net(Blocks(blocks, self.ops), x)
            found = list(final.shape) if paddle.is_tensor(final) else type(final).__name__
            if found != [2, self.out_size]:
                raise UserError(
                    f"model={config.model} returned {found} for 2 nodes, and [2, {self.out_size}] "
                    f"is needed. forward(blocks, x) must use all of its {hops} block(s), and give "
                    "a row for each destination of the last. num_layers less num_linear is their "
                    "number."
                )
            if not self.layer_wise:
                return []
            for index, block in zip_longest(range(config.num_layers), blocks):
                x = self.net.layer(index, block, x)
                widths.append(x.shape[1])
        if x.shape != final.shape or not np.allclose(x.numpy(), final.numpy(), 1e-3, 1e-4, True):
            raise UserError(
                f"model={config.model}: layer(index, block, x), for each of "
                f"num_layers={config.num_layers} in turn, does not give what forward(blocks, x) "
                "gives. Correct it, or rename it."
            )
        return widths


def _path(destinations: int) -> Block:
    """Each destination has one arc, from the next node."""
    rows = np.arange(destinations + 1, dtype=np.int32)
    ones = np.ones(destinations + 1, np.float32)
    return Block(rows.astype(np.int64), rows[1:], None, rows, ones[1:], ones)
