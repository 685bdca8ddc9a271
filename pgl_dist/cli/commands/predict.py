from pathlib import Path
from typing import Annotated

import typer

from pgl_dist.cli.messages import Overrides


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a GNN run.")],
    output: Annotated[Path, typer.Option(help="A new .csv, .tsv or .parquet file.")],
    keys: Overrides = None,
    dataset: Annotated[
        str | None, typer.Option(help="A name, a file or a folder. Default: the training graph.")
    ] = None,
    nodes: Annotated[
        Path | None, typer.Option(help="A file of ids to score, one a line. Default: all nodes.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or gpu.")] = "auto",
    model: Annotated[
        str | None, typer.Option(help="MODULE:CLASS of your own model, which is then imported.")
    ] = None,
    raw_ids: Annotated[
        bool, typer.Option("--raw-ids", help="Do not guard text that a spreadsheet would run.")
    ] = False,
) -> None:
    """Apply a trained GNN to the nodes of a graph. Keys are data keys, such as features=FILE."""
    from pgl_dist.config.overrides import parse_overrides
    from pgl_dist.errors import UserError
    from pgl_dist.runs.run import load_run
    from pgl_dist.storage.table_writer import check_table_path

    values = parse_overrides(keys or [])
    if dataset and "dataset" in values:
        raise UserError("Both --dataset and dataset= were given. Give one of them.")
    device, model = values.pop("device", device), values.pop("model", model)
    check_table_path(output.expanduser())
    load_run(run).fitted.predict(dataset, nodes, values, device, model).save(
        output, raw_ids=raw_ids
    )
    print(f"Wrote {output}")
