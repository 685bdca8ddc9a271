from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli.messages import Overrides


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a GNN run.")],
    output: Annotated[Path, typer.Option(help="A new .csv, .tsv or .parquet file.")],
    keys: Overrides = None,
    dataset: Annotated[
        str | None, typer.Option(help="A name, a file or a folder. Default: the training graph.")
    ] = None,
    raw_ids: Annotated[
        bool, typer.Option("--raw-ids", help="Do not guard text that a spreadsheet would run.")
    ] = False,
) -> None:
    """Apply a trained GNN to every node of a graph. Keys are data keys, such as features=FILE."""
    from pgl_dist.config.load import parse_overrides
    from pgl_dist.results.predict import write_predictions
    from pgl_dist.results.run import load_run

    values = parse_overrides(keys or [])
    values |= {"dataset": dataset} if dataset else {}
    write_predictions(load_run(run), values, output.expanduser(), raw_ids=raw_ids)
    print(f"Wrote {output}")
