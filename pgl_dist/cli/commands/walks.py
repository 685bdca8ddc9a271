from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli.list_options import RawIds
from pgl_dist.cli.messages import Overrides
from pgl_dist.errors import UserError


def command(
    dataset: Annotated[str, typer.Argument(help="A name, a file or a folder.")],
    output: Annotated[Path, typer.Option(help="A new .txt, .csv, .tsv or .parquet file.")],
    keys: Overrides = None,
    raw_ids: RawIds = False,
) -> None:
    """Write random walks, one a line.

    Keys are the data keys, and model, epoch, walk_len, p, q, metapaths, seed and threads.
    """
    from pgl_dist.config.overrides import parse_overrides
    from pgl_dist.models.skipgram.walk_files import walks

    values = parse_overrides(keys or [])
    if taken := {"dataset", "output", "raw_ids"} & set(values):
        raise UserError(f"'{taken.pop()}' is no key here: pgl-dist walks DATASET --output FILE")
    print(f"Wrote {walks(dataset, output, raw_ids=raw_ids, **values)}")
