from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    output: Annotated[
        Path | None, typer.Option(help="The page. Default: report.html in the run folder.")
    ] = None,
) -> None:
    """Write one HTML page about a run."""
    from pgl_dist.runs.run import load_run

    print(f"Wrote {load_run(run).report(output)}")
