"""How a config names a user's own model, and how the name leads back to its code."""

import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from pgl_dist.errors import UserError

Factory = Callable[..., Any]
ModelSource = str | Factory  # MODULE:CLASS, or the class or function itself


def names_user_model(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[\w.]+:[\w.<>]+", name))


def name_of(factory: Factory) -> str:
    """MODULE:CLASS, as a run's config records it."""
    if hasattr(factory, "forward") and not isinstance(factory, type):
        raise UserError(
            f"model is a {type(factory).__name__} that is already built. Give its class, or a "
            "function of (in_size, out_size) that builds it."
        )
    while isinstance(factory, partial):
        factory = factory.func
    named = factory if hasattr(factory, "__qualname__") else type(factory)
    return f"{re.sub(r'[^0-9A-Za-z_.]', '', named.__module__)}:{named.__qualname__}"


def import_factory(source: ModelSource) -> Factory:
    """Runs the module's code, so `source` must come from the user and never from a stored run."""
    if not isinstance(source, str):
        return source
    module, _, name = source.partition(":")
    if not names_user_model(source) or module.endswith(".py"):
        raise UserError(
            f"model={source} is not MODULE:CLASS. For class GIN in gin.py, write gin:GIN."
        )
    sys.path.insert(0, folder := str(Path.cwd()))  # as `python -m` does
    try:
        loaded = import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"model={source}: {error}. Modules are looked for in {folder} and on PYTHONPATH."
        ) from None
    finally:
        sys.path.remove(folder)
    try:
        return attrgetter(name)(loaded)
    except AttributeError:
        raise UserError(f"model={source}: the module {module} defines no {name}.") from None
