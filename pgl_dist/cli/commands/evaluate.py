"""The command that scores stored vectors."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import pgl_dist
from pgl_dist.cli.messages import AsJson, Overrides, parsed_keys
from pgl_dist.errors import UserError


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

    test_edges=FILE scores a run on a later log. Other keys, such as columns or label_column, say
    how to read that file or --labels.
    """
    from pgl_dist.runs.evaluate import evaluate_stored

    if splits is not None and fractions is None:
        raise UserError("--splits applies only with --fractions. Add --fractions 0.5, say.")
    shares = [] if fractions is None else _parse_fractions(fractions)
    values = parsed_keys(keys)
    scored = pgl_dist.load_run(vectors) if vectors.is_dir() else vectors
    tested = None if links is None else pgl_dist.load_run(links)
    scores = evaluate_stored(
        scored, labels, keys=values, links=tested, fractions=shares, splits=splits or 10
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
