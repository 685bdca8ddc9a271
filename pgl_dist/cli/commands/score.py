from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli import list_options as options
from pgl_dist.cli.messages import Overrides


def command(
    run: options.RunFolder,
    pairs: Annotated[Path, typer.Argument(metavar="PAIRS", help="Rows of `source, target`.")],
    output: options.Output,
    keys: Overrides = None,
    relation: options.Relation = None,
    dataset: options.Dataset = None,
    threads: options.Threads = None,
    raw_ids: options.RawIds = False,
) -> None:
    """Score pairs of nodes, as `recommend` would.

    Keys, such as columns and header, say how to read PAIRS.
    """
    from pgl_dist.config.overrides import parse_overrides
    from pgl_dist.data.pairs import checked_keys
    from pgl_dist.runs.run import load_run
    from pgl_dist.storage.table_writer import check_table_path

    check_table_path(output.expanduser())
    values = parse_overrides(keys or [])
    checked_keys(values)
    answers = load_run(run).score(
        pairs, relation=relation, graph=dataset, threads=threads, **values
    )
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")
