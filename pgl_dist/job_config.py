"""Puts a config together: the command line beats the file, and the file beats the default."""

import os
from collections.abc import Mapping
from typing import Any

from easydict import EasyDict

from pgl_dist.config.families import check_config
from pgl_dist.config.recipes import is_demo_graph, read_config
from pgl_dist.config.run import RunKeys
from pgl_dist.devices.host import placement
from pgl_dist.errors import UserError
from pgl_dist.pgl import config as pgl
from pgl_dist.upgrade.resuming import earlier_keys

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

_DATA_FILES = ("features", "labels", "split", "nodes", "test_edges")


class _DemoGraph(str):
    """A recipe's own dataset, which serves only a job that names no data."""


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
    config = EasyDict(build_config(recipe_or_path, {}).model_dump())
    if is_demo_graph(config.dataset, os.fspath(recipe_or_path)):
        config.dataset = _DemoGraph(config.dataset)
    return config


def build_config(source: ConfigSource, overrides: Mapping[str, Any]) -> RunKeys:
    where, values = _read(source)
    values = earlier_keys(where, values, overrides) or values
    if overrides:
        where += " with the given keys"
    keys = {**values, **overrides}
    if isinstance(keys.get("dataset"), _DemoGraph):
        keys["dataset"] = _demo_graph(keys, where)
    # Each of these two chooses the test edges, so the one that the user gave takes over.
    if overrides.get("test_edges") and values.get("holdout") and "holdout" not in overrides:
        keys["holdout"] = 0.0
    if overrides.get("holdout") and values.get("test_edges") and "test_edges" not in overrides:
        keys["test_edges"] = None
    config = check_config(keys, where)
    config.note_typed(name for name in overrides if getattr(config, name) != values.get(name))
    return config


def _read(source: ConfigSource) -> tuple[str, dict[str, Any]]:
    """The source's name for messages, and its keys."""
    if isinstance(source, Mapping):
        where, values = "config", dict(source)
    elif isinstance(source, str | os.PathLike):
        where = os.fspath(source)
        values = read_config(where)
    else:
        raise UserError(
            f"A {type(source).__name__} is not a config. Give a recipe, a YAML file or a mapping "
            "first, as in train('fast', graph)."
        )
    is_demo = not isinstance(source, Mapping) and is_demo_graph(values.get("dataset"), where)
    if pgl.is_pgl_config(values):
        is_demo = "dataset" not in values
        values = pgl.translate(values, placement().size, where)
    if is_demo and values.get("dataset"):
        values["dataset"] = _DemoGraph(values["dataset"])
    return where, values


def _demo_graph(keys: Mapping[str, Any], where: str) -> str | None:
    if keys.get("relations"):
        return None
    files = [name for name in _DATA_FILES if isinstance(keys.get(name), str | os.PathLike | dict)]
    if files:
        raise UserError(
            f"{where}: {files[0]}= is given, but no graph. Set dataset= to your edges, or to "
            f"dataset={keys['dataset']} if the recipe's demo graph is meant."
        )
    return str(keys["dataset"])
