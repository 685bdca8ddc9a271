"""The commands that answer from a finished run."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import pgl_dist
from pgl_dist.cli.messages import AsJson, Overrides, RawIds, parsed_keys
from pgl_dist.errors import UserError


def _new_table(path: Path | None) -> Path | None:
    """Refuses a path that cannot be written, before any long work."""
    if path is not None:
        from pgl_dist.storage.table_writer import check_table_path

        check_table_path(path.expanduser())
    return path


_TABLE = ".csv, .tsv or .parquet file"
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Output = Annotated[Path, typer.Option(help=f"A new {_TABLE}.", callback=_new_table)]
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


def evaluate(
    vectors: Annotated[
        Path, typer.Argument(metavar="RUN_OR_VECTORS", help="A run folder or a word2vec text file.")
    ],
    keys: Overrides = None,
    labels: Annotated[
        Path | None, typer.Option(help="Rows of `node, label`. Default: the run's own labels.")
    ] = None,
    fractions: Annotated[
        str | None,
        typer.Option(help="Shares of the labelled nodes to fit on, such as 0.1,0.5,0.9."),
    ] = None,
    splits: Annotated[
        int | None, typer.Option(min=2, help="Splits at each of --fractions. Default: 10.")
    ] = None,
    links: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="A run whose held-out edges to score. Default: its own."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score vectors by node classification and link prediction.

    Keys, such as label_column and label_type, say how to read --labels.
    """
    from pgl_dist.runs.evaluate import evaluate_stored

    if splits is not None and fractions is None:
        raise UserError("--splits applies only with --fractions. Add --fractions 0.5, say.")
    shares = [] if fractions is None else _parse_fractions(fractions)
    values = parsed_keys(keys)
    scores = evaluate_stored(
        vectors, labels, keys=values, links=links, fractions=shares, splits=splits or 10
    )
    if as_json:
        print(json.dumps(scores))
        return
    for row in scores.pop("fractions", []):
        cells = (f"{f1} {row[f1]:.4f} +- {row[f'{f1}_std']:.4f}" for f1 in ("micro_f1", "macro_f1"))
        print(f"fraction {row['fraction']:g}: {', '.join(cells)}")
    for name, value in scores.items():
        print(f"{name}: {value:.4f}")


def _parse_fractions(text: str) -> list[float]:
    with suppress(ValueError):
        shares = [float(word) for word in text.split(",")]
        if all(0 < share < 1 for share in shares):
            return shares
    raise UserError(f"--fractions is '{text}'. Give numbers between 0 and 1, such as 0.1,0.5,0.9.")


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
        Path | None, typer.Option(help=f"For --all: a new {_TABLE}.", callback=_new_table)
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


def predict(
    run: Annotated[Path, typer.Argument(help="The folder of a GNN run.")],
    output: Output,
    keys: Overrides = None,
    dataset: Annotated[
        str | None, typer.Option(help="A name, a file or a folder. Default: the training graph.")
    ] = None,
    nodes: Annotated[
        Path | None, typer.Option(help="A file of ids to score, one a line. Default: all nodes.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or gpu.")] = "auto",
    model: OwnModel = None,
    raw_ids: Annotated[
        bool, typer.Option("--raw-ids", help="Do not guard text that a spreadsheet would run.")
    ] = False,
) -> None:
    """Apply a trained GNN to the nodes of a graph. Keys are data keys, such as features=FILE."""
    values = parsed_keys(keys)
    if dataset and "dataset" in values:
        raise UserError("Both --dataset and dataset= were given. Give one of them.")
    device, model = values.pop("device", device), values.pop("model", model)
    predictions = pgl_dist.load_run(run).fitted.predict(dataset, nodes, values, device, model)
    predictions.save(output, raw_ids=raw_ids)
    print(f"Wrote {output}")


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
            nodes, top, relation=relation, graph=dataset, approximate=approximate, threads=threads
        )
    elif nodes or relation or dataset or approximate:
        raise UserError("--history takes none of --nodes, --relation, --dataset and --approximate.")
    else:
        values = _pair_keys(keys)
        answers = pgl_dist.load_run(run).recommend_new(history, top, threads=threads, **values)
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")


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
    values = _pair_keys(keys)
    answers = pgl_dist.load_run(run).score(
        pairs, relation=relation, graph=dataset, threads=threads, **values
    )
    print(f"Wrote {answers.write(output, raw_ids=raw_ids)}")


def _pair_keys(words: list[str] | None) -> dict[str, Any]:
    """Checked here, since a key such as `top` would clash with a method's own parameter."""
    from pgl_dist.data.pairs import checked_keys

    values = parsed_keys(words)
    checked_keys(values)
    return values
