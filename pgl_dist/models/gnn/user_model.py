"""Builds a user's own model, and hands it the keys that it names."""

import inspect
import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pgl_dist.config.user_models import Factory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import seeded
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys import GnnKeys, LearnerKeys
from pgl_dist.sampling.keys import stream_key

log = logging.getLogger(__name__)
paddle = import_paddle()

# Keys that do nothing unless the model's constructor takes them.
_MODEL_KEYS = {
    "hidden_size",
    "dropout",
    "input_dropout",
    "attention_dropout",
    "heads",
    "aggregator",
    "norm",
    "residual",
    "skip_connection",
}


def build_user_model(
    factory: Factory, config: GnnKeys, in_size: int, out_size: int, typed: Collection[str]
) -> Any:
    """A `paddle.nn.Layer`. `typed` are the keys that the user set, and not a recipe."""
    expected = set(_MODEL_KEYS)
    if config.learns_from_edges:
        expected.discard("hidden_size")  # it is `out_size`
    # An optimizer's state goes by its parameters' names, so these must be alike in every job.
    with seeded(stream_key(config.seed, "weights")), paddle.utils.unique_name.guard():
        net = call_with_keys(factory, config, expected, typed, [in_size, out_size])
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
    return net


def call_with_keys(
    function: Callable[..., Any],
    config: LearnerKeys,
    expected: Collection[str],
    typed: Collection[str],
    sizes: Sequence[int],
) -> Any:
    """Calls the user's function with `sizes`, and with each key that a parameter is named for.

    Refuses an `expected` key that it does not take, if the user `typed` it.
    """
    signature = inspect.signature(function)
    title = f"model={config.model}: {getattr(function, '__name__', 'it')}{signature}"
    values = config.model_dump(exclude_none=True)
    bound = getattr(function, "keywords", {})  # what functools.partial has fixed
    names = list(signature.parameters)[len(sizes) :]
    keys = {name: values[name] for name in names if name in values and name not in bound}
    try:
        signature.bind(*sizes, **keys)
    except TypeError as error:
        first = "in_size and out_size, and then " if sizes else ""
        raise UserError(
            f"{title} cannot be called ({error}). It is given {first}the keys that it names."
        ) from None
    unused = sorted(name for name in expected if name not in keys and config.is_set(name))
    refused = [name for name in unused if name in typed]
    if refused:
        raise UserError(
            f"{title} does not take {', '.join(refused)}, which would have no effect. Remove the "
            "key, or add a parameter of that name."
        )
    if unused:
        log.info("%s does not take the config's %s.", title, ", ".join(unused))
    return function(*sizes, **keys)
