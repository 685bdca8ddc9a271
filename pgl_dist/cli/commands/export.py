from pathlib import Path
from typing import Annotated

import typer


def command(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    output: Annotated[Path, typer.Option(help="The new file, or for some formats the new folder.")],
    format: Annotated[
        str | None,
        typer.Option(
            help="word2vec, tsv, parquet, npz, projector, paddle, or inference for a GNN that "
            "serves any graph. Default: as the output's name "
            "ends (.txt for word2vec, .tsv, .parquet, .npz)."
        ),
    ] = None,
    raw_ids: Annotated[
        bool,
        typer.Option("--raw-ids", help="Put no apostrophe before an id such as =1+1."),
    ] = False,
    model: Annotated[
        str | None, typer.Option(help="MODULE:CLASS of your own model, which is then imported.")
    ] = None,
    dtype: Annotated[
        str, typer.Option(help="float32, or for parquet and npz float16.")
    ] = "float32",
) -> None:
    """Write a run in a form that another tool reads."""
    from pgl_dist.runs.run import load_run

    path = load_run(run).export(output, format, raw_ids=raw_ids, model=model, dtype=dtype)
    print(f"Wrote {path}")
