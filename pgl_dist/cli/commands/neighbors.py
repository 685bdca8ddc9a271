import json
from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli import list_options as options
from pgl_dist.cli.messages import AsJson
from pgl_dist.errors import UserError


def command(
    run: options.RunFolder,
    node: Annotated[
        str | None, typer.Argument(metavar="[NODE]", help="An id; `type:id` if it has a type.")
    ] = None,
    top: Annotated[int, typer.Option(help="How many nodes to list.")] = 10,
    type: Annotated[str | None, typer.Option(help="List only nodes of this type.")] = None,
    as_json: AsJson = False,
    every_node: Annotated[bool, typer.Option("--all", help="List for every node.")] = False,
    output: Annotated[
        Path | None, typer.Option(help="For --all: a new .csv, .tsv or .parquet file.")
    ] = None,
    approximate: options.Approximate = False,
    threads: options.Threads = None,
    raw_ids: options.RawIds = False,
) -> None:
    """List the nearest nodes of one node or of all, by cosine similarity."""
    from pgl_dist.runs.run import load_run

    if every_node and output and node is None and not as_json:
        from pgl_dist.storage.table_writer import check_table_path

        check_table_path(output.expanduser())
        found = load_run(run).all_neighbors(
            top, type=type, approximate=approximate, threads=threads
        )
        print(f"Wrote {found.write(output, raw_ids=raw_ids)}")
        return
    if node is None or every_node or output or approximate or threads or raw_ids:
        raise UserError(
            "Give either one NODE, which may take --json, or --all with --output FILE, which may "
            "take --approximate, --threads and --raw-ids."
        )
    nearest = load_run(run).neighbors(node, top, type=type)
    if as_json:
        print(json.dumps([{"id": one.id, "similarity": one.similarity} for one in nearest]))
    else:
        for one in nearest:
            print(f"{one.id}\t{one.similarity:.4f}")
