"""The commands that look things up in a finished run, and write it out."""

import json
from pathlib import Path
from typing import Annotated

import typer

import pgl_dist
from pgl_dist.cli.messages import AsJson, Overrides, RawIds
from pgl_dist.cli.options import (
    TABLE,
    Approximate,
    Dataset,
    Output,
    OwnModel,
    Relation,
    RunFolder,
    Threads,
    new_table,
    pair_keys,
)
from pgl_dist.errors import UserError


def export(
    run: RunFolder,
    output: Annotated[Path, typer.Option(help="The new file, or for some formats the new folder.")],
    format: Annotated[
        str | None,
        typer.Option(
            help="word2vec, tsv, parquet, npz, projector, paddle, or inference for a GNN that "
            "serves any graph. Default: as the output's name "
            "ends (.txt for word2vec, .tsv, .parquet, .npz)."
        ),
    ] = None,
    raw_ids: RawIds = False,
    model: OwnModel = None,
    dtype: Annotated[
        str, typer.Option(help="float32, or for parquet and npz float16.")
    ] = "float32",
) -> None:
    """Write a run in a form that another tool reads."""
    path = pgl_dist.load_run(run).export(output, format, raw_ids=raw_ids, model=model, dtype=dtype)
    print(f"Wrote {path}")


def neighbors(
    run: RunFolder,
    node: Annotated[
        str | None, typer.Argument(metavar="[NODE]", help="An id; `type:id` if it has a type.")
    ] = None,
    top: Annotated[int, typer.Option(help="How many nodes to list.")] = 10,
    type: Annotated[str | None, typer.Option(help="List only nodes of this type.")] = None,
    as_json: AsJson = False,
    every_node: Annotated[bool, typer.Option("--all", help="List for every node.")] = False,
    output: Annotated[
        Path | None, typer.Option(help=f"For --all: a new {TABLE}.", callback=new_table)
    ] = None,
    approximate: Approximate = False,
    threads: Threads = None,
    raw_ids: RawIds = False,
) -> None:
    """List the nearest nodes of one node or of all, by cosine similarity."""
    if every_node and output and node is None and not as_json:
        found = pgl_dist.load_run(run).all_neighbors(
            top, type=type, approximate=approximate, threads=threads
        )
        print(f"Wrote {found.write(output, raw_ids=raw_ids)}")
        return
    if node is None or every_node or output or approximate or threads or raw_ids:
        raise UserError(
            "Give either one NODE, which may take --json, or --all with --output FILE, which may "
            "take --approximate, --threads and --raw-ids."
        )
    nearest = pgl_dist.load_run(run).neighbors(node, top, type=type)
    if as_json:
        print(json.dumps([{"id": one.id, "similarity": one.similarity} for one in nearest]))
    else:
        for one in nearest:
            print(f"{one.id}\t{one.similarity:.4f}")


def report(
    run: RunFolder,
    output: Annotated[
        Path | None, typer.Option(help="The page. Default: report.html in the run folder.")
    ] = None,
) -> None:
    """Write one HTML page about a run."""
    print(f"Wrote {pgl_dist.load_run(run).report(output)}")


def score(
    run: RunFolder,
    pairs: Annotated[Path, typer.Argument(metavar="PAIRS", help="Rows of `source, target`.")],
    output: Output,
    keys: Overrides = None,
    relation: Relation = None,
    dataset: Dataset = None,
    threads: Threads = None,
    raw_ids: RawIds = False,
) -> None:
    """Score pairs of nodes, as `recommend` would.

    Keys, such as columns and header, say how to read PAIRS.
    """
    values = pair_keys(keys)
    answers = pgl_dist.load_run(run).score(
        pairs, relation=relation, graph=dataset, threads=threads, **values
    )
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")
