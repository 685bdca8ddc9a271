import json
from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli.messages import AsJson


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    node: Annotated[str, typer.Argument(metavar="NODE", help="An id; `type:id` if it has a type.")],
    top: Annotated[int, typer.Option(help="How many nodes to list.")] = 10,
    as_json: AsJson = False,
) -> None:
    """List a node's nearest nodes, by cosine similarity."""
    from pgl_dist.results.run import load_run

    nearest = load_run(run).neighbors(node, top)
    if as_json:
        print(json.dumps([{"id": one.id, "similarity": one.similarity} for one in nearest]))
    else:
        for one in nearest:
            print(f"{one.id}\t{one.similarity:.4f}")
