"""Options that the commands which write lists and scores share."""

from pathlib import Path
from typing import Annotated

import typer

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Output = Annotated[Path, typer.Option(help="A new .csv, .tsv or .parquet file.")]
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
Threads = Annotated[int | None, typer.Option(help="Default: one for each core.")]
RawIds = Annotated[
    bool, typer.Option("--raw-ids", help="Put no apostrophe before an id such as =1+1.")
]
