"""The arguments and options that the commands on a finished run share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pgl_dist.cli.messages import parsed_keys


def new_table(path: Path | None) -> Path | None:
    """Refuses a path that cannot be written, before any long work."""
    if path is not None:
        from pgl_dist.storage.table_writer import check_table_path

        check_table_path(path.expanduser())
    return path


TABLE = ".csv, .tsv or .parquet file"
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Output = Annotated[Path, typer.Option(help=f"A new {TABLE}.", callback=new_table)]
Relation = Annotated[
    str | None, typer.Option(help="Such as user-item or user-buy-item. Default: the run's own.")
]
Dataset = Annotated[
    Path | None, typer.Option(help="A graph of the same nodes, in place of the run's own.")
]
Approximate = Annotated[
    bool,
    typer.Option("--approximate", help="Search an index, and log its recall. It needs faiss."),
]
OwnModel = Annotated[
    str | None, typer.Option(help="MODULE:CLASS of your own model, which is then imported.")
]
Threads = Annotated[int | None, typer.Option(help="Default: one for each core.")]


def pair_keys(words: list[str] | None) -> dict[str, Any]:
    """Checked here, since a key such as `top` would clash with a method's own parameter."""
    from pgl_dist.data.pairs import checked_keys

    values = parsed_keys(words)
    checked_keys(values)
    return values
