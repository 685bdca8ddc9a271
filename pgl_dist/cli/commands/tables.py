"""The command that proposes a config for a folder of related tables."""

from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli.messages import Overrides, parsed_keys


def tables(
    folder: Annotated[Path, typer.Argument(help="It has a .csv, .tsv or .parquet for each table.")],
    keys: Overrides = None,
) -> None:
    """Print a config of the recipe `relational` for a folder, to check and edit."""
    from pgl_dist.data.related.propose import proposed_text

    print(proposed_text(folder.expanduser(), parsed_keys(keys)), end="")
