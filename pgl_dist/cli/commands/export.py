from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    format: Annotated[str, typer.Option(help="word2vec or paddle.")],
    output: Annotated[Path, typer.Option(help="The new file, or for paddle the new folder.")],
) -> None:
    """Write a run in a form that another tool reads."""
    from pgl_dist.runs.run import load_run

    print(f"Wrote {load_run(run).export(output, format)}")
