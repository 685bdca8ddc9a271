"""The command that adds new rows to a run."""

from pathlib import Path
from typing import Annotated

import typer

import pgl_dist
from pgl_dist.cli.messages import Overrides, explained_stop, parsed_keys
from pgl_dist.cli.options import RunFolder, Threads
from pgl_dist.errors import UserError


def update(
    run: RunFolder,
    new_edges: Annotated[
        Path, typer.Argument(metavar="NEW_EDGES", help="Only the rows that the run has not had.")
    ],
    output: Annotated[Path, typer.Option(help="The new run's folder.")],
    keys: Overrides = None,
    threads: Threads = None,
) -> None:
    """Make a new run from an old one and new rows. The old run stays as it is.

    The rows are read as the run's dataset was, unless keys such as columns follow.
    """
    values = {"threads": threads, **parsed_keys(keys)}
    for name in values.keys() & {"output", "edges"}:
        raise UserError(f"The key '{name}' has no use here. See: pgl-dist update --help")
    with explained_stop():
        new = pgl_dist.load_run(run).update(new_edges, output, **values)
    record = new.updates[-1]
    print(f"new_nodes: {record['new_nodes']}")
    print(f"new_edges: {record['new_edges']}")
    print(f"drift: {record['drift']:.4f} (1 - the mean cosine of the old vectors with their new)")
    print(f"full_run_due: {str(record['full_run_due']).lower()}")
    print(f"Vectors: {new.path / 'embeddings.npy'}, a row for each line of nodes.txt")
