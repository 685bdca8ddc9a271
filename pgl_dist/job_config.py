"""Puts a config together: the command line beats the file, and the file beats the default."""

import os
from collections.abc import Mapping
from typing import Any

from easydict import EasyDict

from pgl_dist.config.families import check_config
from pgl_dist.config.recipes import read_config
from pgl_dist.config.run import RunKeys
from pgl_dist.devices.host import placement
from pgl_dist.errors import UserError
from pgl_dist.pgl import config as pgl
from pgl_dist.upgrade.resuming import keys_to_resume

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def load_config(recipe_or_path: str | os.PathLike[str]) -> EasyDict:
    """Every key of a recipe or a YAML file, to edit and pass to `train`.

    Args:
        recipe_or_path: A recipe's name, or a YAML file of ours or of PGL's.

    Returns:
        A dict whose keys are also attributes. A key that is None is settled when the job starts.

    Example:
        >>> config = pgl_dist.load_config("deepwalk")
        >>> config.dataset, config.embed_size = "edges.csv", 64
        >>> run = pgl_dist.train(config)
    """
    return EasyDict(build_config(recipe_or_path, {}).model_dump())


def build_config(source: ConfigSource, overrides: Mapping[str, Any]) -> RunKeys:
    if isinstance(source, Mapping):
        where, values = "config", dict(source)
    elif isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        values = keys_to_resume(where, read_config(where), overrides)
    else:
        raise UserError(
            f"A {type(source).__name__} is not a config. Give a recipe, a YAML file or a mapping "
            "first, as in train('fast', graph)."
        )
    if pgl.is_pgl_config(values):
        values = pgl.translate(values, placement().size, where)
    if overrides:
        where += " with the given keys"
    return check_config({**values, **overrides}, where)
