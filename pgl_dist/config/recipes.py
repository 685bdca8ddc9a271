"""The recipes: commented YAML files that ship with the package."""

from pathlib import Path
from typing import Any

from pgl_dist.config.yaml_text import read_config_text, read_mapping
from pgl_dist.errors import UserError, suggestion


def recipes() -> dict[str, Path]:
    here = Path(__file__).parent
    installed, in_clone = here / "recipe_files", here.parents[1] / "configs"
    folder = installed if installed.is_dir() else in_clone
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def summary(recipe: Path) -> str:
    """A recipe's first line is a comment that says what it is for."""
    return recipe.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")


def read_config(recipe_or_path: str) -> dict[str, Any]:
    return read_mapping(find_config(recipe_or_path))


def is_demo_graph(dataset: object, recipe_or_path: str) -> bool:
    """Whether a config's `dataset` is a recipe's, or a copy has kept it with the first line."""
    if recipe_or_path in recipes():
        return bool(dataset)
    path = find_config(recipe_or_path)
    if not (dataset and path.is_file()):  # a pipe can be read only once
        return False
    text = read_config_text(path)
    copied = [recipe for recipe in recipes().values() if text.startswith(f"# {summary(recipe)}")]
    return any(read_mapping(recipe).get("dataset") == dataset for recipe in copied)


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
