from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli import list_options as options
from pgl_dist.cli.messages import Overrides
from pgl_dist.errors import UserError


def command(
    run: options.RunFolder,
    output: options.Output,
    keys: Overrides = None,
    top: Annotated[int, typer.Option(help="The most targets of a node.")] = 10,
    nodes: Annotated[
        Path | None, typer.Option(help="A file of the ids to recommend to. Default: all.")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(help="Rows of `user, item` to rank for, oldest first.")
    ] = None,
    relation: options.Relation = None,
    dataset: options.Dataset = None,
    approximate: options.Approximate = False,
    threads: options.Threads = None,
    raw_ids: options.RawIds = False,
) -> None:
    """List each node's best targets that it does not have yet.

    Keys, such as columns and header, say how to read --history.
    """
    from pgl_dist.config.overrides import parse_overrides
    from pgl_dist.data.pairs import checked_keys
    from pgl_dist.runs.run import load_run
    from pgl_dist.storage.table_writer import check_table_path

    check_table_path(output.expanduser())
    if history is None:
        if keys:
            raise UserError(f"'{keys[0]}' has no use here: keys say how to read --history.")
        answers = load_run(run).recommend(
            nodes, top, relation=relation, graph=dataset, approximate=approximate, threads=threads
        )
    elif nodes or relation or dataset or approximate:
        raise UserError("--history takes none of --nodes, --relation, --dataset and --approximate.")
    else:
        values = parse_overrides(keys or [])
        checked_keys(values)
        answers = load_run(run).recommend_new(history, top, threads=threads, **values)
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")
