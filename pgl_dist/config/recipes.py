"""The recipes: commented YAML files that ship with the package."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.errors import UserError, suggestion

# `fast` and `best` walk too little to do without smoothing rounds, so a job that has none takes
# these keys. Stored runs resume with them, so they must not change.
_SHARED = {"model": "deepwalk", "dataset": "BlogCatalog", "win_size": 5, "propagate": True}
_WITHOUT_ROUNDS = {
    "fast": {**_SHARED, "epoch": 20, "learning_rate": 0.05},
    "best": {**_SHARED, "epoch": 120},
}
# What a recipe's keys were before it changed. Runs that began then resume with them.
_FORMER_KEYS: dict[str, list[dict[str, Any]]] = {
    "best": [
        {"win_size": 5, "neg_num": 2, "neg_pool": 12, "learning_rate": 0.05, "smooth_rounds": 10}
    ],
}


def recipes() -> dict[str, Path]:
    here = Path(__file__).parent
    installed, in_clone = here / "recipe_files", here.parents[1] / "configs"
    folder = installed if installed.is_dir() else in_clone
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def summary(recipe: Path) -> str:
    """A recipe's first line is a comment that says what it is for."""
    return recipe.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")


def read_config(recipe_or_path: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a recipe or a file, before the overrides are put over them."""
    if recipe_or_path in _WITHOUT_ROUNDS and _takes_no_rounds(overrides):
        return dict(_WITHOUT_ROUNDS[recipe_or_path])
    keys = read_mapping(find_config(recipe_or_path))
    if recipe_or_path not in _FORMER_KEYS or not (stored := _resumed_config(overrides)):
        return keys
    # The closest form, so that a job which forgot a key of its own is refused for that key alone.
    forms = [keys, *(keys | former for former in _FORMER_KEYS[recipe_or_path])]
    open_names = keys.keys() - overrides.keys()
    return min(forms, key=lambda form: sum(form[name] != stored.get(name) for name in open_names))


def _takes_no_rounds(overrides: Mapping[str, Any]) -> bool:
    """Whether the keys turn smoothing off, or resume a run that began without it."""
    if overrides.get("propagate") is False:
        return True
    if "smooth_rounds" in overrides:
        return not overrides["smooth_rounds"]
    stored = _resumed_config(overrides)
    return stored is not None and not stored.get("smooth_rounds")


def _resumed_config(overrides: Mapping[str, Any]) -> dict[str, Any] | None:
    """The stored keys of the run that the job resumes, if there is one."""
    if not (overrides.get("resume") and overrides.get("output")):
        return None
    stored = Path(str(overrides["output"]), "config.yaml").expanduser()
    return read_mapping(stored) if stored.is_file() else None


def find_config(recipe_or_path: str) -> Path:
    known = recipes()
    if recipe_or_path in known:
        return known[recipe_or_path]
    path = Path(recipe_or_path).expanduser()
    if not path.exists():
        raise UserError(
            f"'{recipe_or_path}' is neither a recipe nor a file."
            f"{suggestion(recipe_or_path, known)} `pgl-dist config` lists the recipes. "
            "Give a graph as dataset=NAME."
        )
    if path.is_dir():
        raise UserError(
            f"{path} is a folder, not a config. Give a graph as dataset={path}, or continue a run "
            f"with: pgl-dist train {path / 'config.yaml'} resume=true"
        )
    return path
