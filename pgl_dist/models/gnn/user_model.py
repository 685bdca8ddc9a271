"""A user's own model: a `paddle.nn.Layer` with `forward(blocks, x)`, fitted to `Network`."""

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import seeded
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.network import Exchange, Inputs, Network, Outputs
from pgl_dist.models.gnn.ops.interface import Ops, Tensor
from pgl_dist.models.gnn.tensor_block import TensorBlock
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.keys import stream_key

log = logging.getLogger(__name__)
paddle = import_paddle()

# Keys that do nothing unless the model's constructor takes them.
_MODEL_KEYS = (
    *("hidden_size", "dropout", "input_dropout", "attention_dropout"),
    *("heads", "aggregator", "norm", "residual", "skip_connection"),
)


class UserModel(Network):
    """The user's layer may also have the methods `layer`, `loss` and `optimizer`."""

    def __init__(
        self,
        factory: Callable[..., Any],
        config: GnnKeys,
        in_size: int,
        out_size: int,
        ops: Ops,
        group: Group,
    ) -> None:
        super().__init__(config, in_size, out_size, ops)
        self._rank = group.rank
        # An optimizer's state goes by its parameters' names, so these must be alike in every job.
        with seeded(stream_key(config.seed, "weights")), paddle.utils.unique_name.guard():
            net = call_with_keys(factory, config, _MODEL_KEYS, in_size, out_size)
        if not isinstance(net, paddle.nn.Layer):
            raise UserError(
                f"model={config.model} gave a {type(net).__name__}. It should give a "
                "paddle.nn.Layer with forward(blocks, x)."
            )
        if all(weight.stop_gradient for weight in net.parameters()):
            raise UserError(
                f"model={config.model} has no weights to train. Keep its layers in attributes or "
                "in a paddle.nn.LayerList, not in a Python list."
            )
        self.net = net
        self.layer_wise = self.hook("layer") is not None
        self._try_out()

    def hook(self, name: str) -> Callable[..., Any] | None:
        found = getattr(self.net, name, None)
        return found if inspect.isroutine(found) else None  # a sublayer of that name is no hook

    def outputs(
        self,
        x: Inputs,
        blocks: Sequence[Block | None],
        step: int | None = None,
        rows: np.ndarray | None = None,
        exchange: Exchange | None = None,
    ) -> Outputs[Tensor]:
        x = self.ops.tensor(x) if isinstance(x, np.ndarray) else x
        given = [self.kernel_block(*each, exchange) for each in enumerate(blocks)]
        if step is not None:
            self.net.train()
            with seeded(stream_key(self.config.seed, "dropout", step, self._rank)):
                final = self.in_target_units(self.net(given, x))
            return Outputs(final, final)
        if self.layer_wise:
            given += [None] * self.config.num_linear
            return self.through_layers(x, lambda index, x: self._one_layer(index, x, given[index]))
        final = self.traced(given, x)
        return Outputs(final, final)

    def layer(self, index: int, x: Inputs, block: Block | None) -> Tensor:
        return self._one_layer(index, x, self.kernel_block(index, block))

    def traced(self, blocks: Sequence[TensorBlock | None], x: Tensor) -> Tensor:
        self.net.eval()
        return self.in_target_units(self.net(list(blocks), x))

    def _one_layer(self, index: int, x: Tensor, block: TensorBlock | None) -> Tensor:
        self.net.eval()
        x = self.net.layer(index, block, x)
        return self.in_target_units(x) if index == self.num_layers - 1 else x

    def _try_out(self) -> None:
        """Runs the model on a path, which shows its widths and any mistake in its shapes."""
        name, hops = self.config.model, self.config.graph_layers
        blocks = [_path_block(2 + hops - index) for index in range(1, hops + 1)]
        values = np.random.default_rng(0).random((2 + hops, self.in_size), np.float32)
        x = self.ops.tensor(values)
        with paddle.no_grad():
            final = self.traced([self.kernel_block(*each) for each in enumerate(blocks)], x)
            if list(getattr(final, "shape", ())) != [2, self.out_size]:
                found = list(final.shape) if paddle.is_tensor(final) else type(final).__name__
                raise UserError(
                    f"model={name} returned {found} for 2 nodes, and [2, {self.out_size}] is "
                    f"needed. forward(blocks, x) must use all of its {hops} block(s), and give a "
                    "row for each destination of the last. num_layers less num_linear is their "
                    "number."
                )
            self.widths = [self.in_size]
            if not self.layer_wise:
                self.widths.append(self.out_size)
                return
            for index, block in enumerate([*blocks, *[None] * self.config.num_linear]):
                x = self.layer(index, x, block)
                self.widths.append(x.shape[1])
        if x.shape != final.shape or not np.allclose(x.numpy(), final.numpy(), 1e-3, 1e-4):
            raise UserError(
                f"model={name}: layer(index, block, x), for each of num_layers={self.num_layers} "
                "in turn, does not give what forward(blocks, x) gives. Correct it, or rename it."
            )


def call_with_keys(
    function: Callable[..., Any], config: GnnKeys, expected: Sequence[str], *arguments: Any
) -> Any:
    """Calls the user's function with `arguments`, and with each key that a parameter is named for.

    Warns of `expected` keys that are set and that it does not take.
    """
    signature, fields = inspect.signature(function), type(config).model_fields
    bound = getattr(function, "keywords", {})  # what functools.partial has fixed
    names = [name for name in list(signature.parameters)[len(arguments) :] if name not in bound]
    keys = {n: getattr(config, n) for n in names if n in fields and getattr(config, n) is not None}
    try:
        signature.bind(*arguments, **keys)
    except TypeError as error:
        first = "in_size and out_size, and then " if arguments else ""
        raise UserError(
            f"model={config.model}: {getattr(function, '__name__', 'it')}{signature} cannot be "
            f"called ({error}). It is given {first}the keys that it names."
        ) from None
    unused = [n for n in expected if n not in keys and getattr(config, n) != fields[n].default]
    if unused:
        log.warning(
            "model=%s has no parameter for these keys, so they have no effect: %s.",
            *(config.model, ", ".join(unused)),
        )
    return function(*arguments, **keys)


def _path_block(destinations: int) -> Block:
    """Each destination has one arc, from the next node."""
    rows, ones = np.arange(destinations + 1, dtype=np.int32), np.ones(destinations + 1, np.float32)
    return Block(rows.astype(np.int64), rows[1:], None, rows, ones[1:], ones)
