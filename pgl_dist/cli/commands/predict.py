"""The command that applies a trained GNN."""

from pathlib import Path
from typing import Annotated

import typer

import pgl_dist
from pgl_dist.cli.messages import Overrides, parsed_keys
from pgl_dist.cli.options import Output, OwnModel
from pgl_dist.errors import UserError


def predict(
    run: Annotated[Path, typer.Argument(help="The folder of a GNN run.")],
    output: Output,
    keys: Overrides = None,
    dataset: Annotated[
        str | None, typer.Option(help="A name, a file or a folder. Default: the training data.")
    ] = None,
    nodes: Annotated[
        Path | None, typer.Option(help="A file of ids to score, one a line. Default: all nodes.")
    ] = None,
    rows: Annotated[
        Path | None,
        typer.Option(help="For related tables: a file of the keys and times to predict for."),
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or gpu.")] = "auto",
    model: OwnModel = None,
    raw_ids: Annotated[
        bool, typer.Option("--raw-ids", help="Do not guard text that a spreadsheet would run.")
    ] = False,
) -> None:
    """Apply a trained GNN to nodes, or to rows. Keys are data keys, such as features=FILE."""
    values = parsed_keys(keys)
    if dataset and "dataset" in values:
        raise UserError("Both --dataset and dataset= were given. Give one of them.")
    device, model = values.pop("device", device), values.pop("model", model)
    fitted = pgl_dist.load_run(run).fitted
    if rows is None:
        predictions = fitted.predict(dataset, nodes, values, device, model)
    elif nodes or model:
        raise UserError("--rows takes neither --nodes nor --model. Leave them out.")
    else:
        predictions = fitted.predict_rows(rows, dataset, values, device)
    predictions.save(output, raw_ids=raw_ids)
    print(f"Wrote {output}")
