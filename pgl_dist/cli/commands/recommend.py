"""The command that writes ranked lists."""

from pathlib import Path
from typing import Annotated

import typer

import pgl_dist
from pgl_dist.cli.messages import Overrides, RawIds
from pgl_dist.cli.options import (
    Approximate,
    Dataset,
    Output,
    Relation,
    RunFolder,
    Threads,
    pair_keys,
)
from pgl_dist.errors import UserError


def recommend(
    run: RunFolder,
    output: Output,
    keys: Overrides = None,
    top: Annotated[int, typer.Option(help="The most targets of a node.")] = 10,
    nodes: Annotated[
        Path | None, typer.Option(help="A file of the ids to recommend to. Default: all.")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(help="Rows of `user, item` to rank for, oldest first.")
    ] = None,
    candidates: Annotated[
        Path | None, typer.Option(help="A file of the only ids to list, such as those in stock.")
    ] = None,
    relation: Relation = None,
    dataset: Dataset = None,
    approximate: Approximate = False,
    threads: Threads = None,
    raw_ids: RawIds = False,
) -> None:
    """List each node's best targets that it does not have yet.

    Keys, such as columns and header, say how to read --history.
    """
    if history is None:
        if keys:
            raise UserError(f"'{keys[0]}' has no use here: keys say how to read --history.")
        answers = pgl_dist.load_run(run).recommend(
            nodes,
            top,
            candidates=candidates,
            relation=relation,
            graph=dataset,
            approximate=approximate,
            threads=threads,
        )
    elif nodes or relation or dataset or approximate:
        raise UserError("--history takes none of --nodes, --relation, --dataset and --approximate.")
    else:
        values = pair_keys(keys)
        answers = pgl_dist.load_run(run).recommend_new(
            history, top, candidates=candidates, threads=threads, **values
        )
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")
