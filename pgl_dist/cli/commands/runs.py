"""The commands that look things up in a finished run, and write it out."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import pgl_dist
from pgl_dist.cli.messages import AsJson, Overrides, RawIds, parsed_keys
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
    relations: Annotated[
        bool, typer.Option("--relations", help="A knowledge graph's relations, not its entities.")
    ] = False,
) -> None:
    """Write a run in a form that another tool reads."""
    path = pgl_dist.load_run(run).export(
        output, format, raw_ids=raw_ids, model=model, dtype=dtype, relations=relations
    )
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
    pairs: Annotated[
        Path,
        typer.Argument(
            metavar="PAIRS", help="Rows of `source, target`, or a knowledge graph's triples."
        ),
    ],
    output: Output,
    keys: Overrides = None,
    relation: Relation = None,
    dataset: Dataset = None,
    threads: Threads = None,
    raw_ids: RawIds = False,
) -> None:
    """Score pairs of nodes as `recommend` would, or triples as `complete` would.

    Keys, such as columns and header, say how to read PAIRS.
    """
    opened = pgl_dist.load_run(run)
    values = _triple_keys(keys) if opened.fitted.answers_triples else pair_keys(keys)
    answers = opened.score(pairs, relation=relation, graph=dataset, threads=threads, **values)
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")


def complete(
    run: RunFolder,
    queries: Annotated[
        Path, typer.Argument(help="Rows of `head, relation, tail`, with one end blank in each.")
    ],
    output: Output,
    keys: Overrides = None,
    top: Annotated[int, typer.Option(help="The most answers of a query.")] = 10,
    threads: Threads = None,
    raw_ids: RawIds = False,
) -> None:
    """List the best new answers to queries, with a knowledge graph's run.

    Keys, such as columns and header, say how to read QUERIES.
    """
    answers = pgl_dist.load_run(run).complete(queries, top, threads=threads, **_triple_keys(keys))
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")


def _triple_keys(words: list[str] | None) -> dict[str, Any]:
    """Checked here, since a key such as `top` would clash with a method's own parameter."""
    from pgl_dist.models.knowledge.keys import keys_for_file

    values = parsed_keys(words)
    keys_for_file(values)
    return values
