"""Puts a config together: the command line beats the file, and the file beats the default."""

import os
from collections.abc import Mapping
from typing import Any

from easydict import EasyDict

from pgl_dist.config.families import check_config
from pgl_dist.config.recipes import read_config, recipes
from pgl_dist.config.run import RunKeys
from pgl_dist.devices.host import placement
from pgl_dist.errors import UserError
from pgl_dist.pgl import config as pgl
from pgl_dist.upgrade.resuming import earlier_keys

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

_DATA_FILES = ("features", "labels", "split", "nodes", "test_edges")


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
    has_demo_graph = False
    if isinstance(source, Mapping):
        where, values = "config", dict(source)
    elif isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        earlier = earlier_keys(where, overrides)
        values = earlier or read_config(where)
        has_demo_graph = where in recipes() and not earlier
    else:
        raise UserError(
            f"A {type(source).__name__} is not a config. Give a recipe, a YAML file or a mapping "
            "first, as in train('fast', graph)."
        )
    if pgl.is_pgl_config(values):
        has_demo_graph = "dataset" not in values
        values = pgl.translate(values, placement().size, where)
    if overrides:
        where += " with the given keys"
    keys = {**values, **overrides}
    if has_demo_graph and "dataset" not in overrides:
        keys["dataset"] = _demo_graph(values, overrides, where)
    # Each of these two chooses the test edges, so the one that the user gave takes over.
    if overrides.get("test_edges") and values.get("holdout") and "holdout" not in overrides:
        keys["holdout"] = 0.0
    if overrides.get("holdout") and values.get("test_edges") and "test_edges" not in overrides:
        keys["test_edges"] = None
    config = check_config(keys, where)
    config.note_typed(name for name in overrides if getattr(config, name) != values.get(name))
    return config


def _demo_graph(values: Mapping[str, Any], overrides: Mapping[str, Any], where: str) -> str | None:
    """A recipe's own dataset serves only a job that names no data."""
    demo: str | None = values.get("dataset")
    if overrides.get("relations"):
        return None
    files = [
        name for name in _DATA_FILES if isinstance(overrides.get(name), str | os.PathLike | dict)
    ]
    if demo and files:
        raise UserError(
            f"{where}: {files[0]}= is given, but no graph. Set dataset= to your edges, or to "
            f"dataset={demo} if the recipe's demo graph is meant."
        )
    return demo
