import json
from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli.messages import AsJson


def command(
    vectors: Annotated[
        Path, typer.Argument(metavar="RUN_OR_VECTORS", help="A run folder or a word2vec text file.")
    ],
    labels: Annotated[
        Path | None, typer.Option(help="Rows of `node, label`. Default: the run's own labels.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score vectors by node classification."""
    from pgl_dist.evaluation.stored import evaluate_stored

    scores = evaluate_stored(vectors, labels)
    lines = (f"{name}: {value:.4f}" for name, value in scores.items())
    print(json.dumps(scores) if as_json else "\n".join(lines))
