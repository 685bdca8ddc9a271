from typing import Annotated

import typer

from pgl_dist.config.recipes import find_config, recipes, summary


def command(
    recipe: Annotated[str | None, typer.Argument(help="The recipe to print.")] = None,
) -> None:
    """List the recipes, or print one to edit."""
    if recipe is not None:
        from pgl_dist.config.yaml_text import read_config_text

        print(read_config_text(find_config(recipe)), end="")
        return
    width = max(map(len, recipes()))
    for name, path in recipes().items():
        print(f"{name:{width}}  {summary(path)}")
