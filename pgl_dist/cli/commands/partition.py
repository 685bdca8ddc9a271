from pathlib import Path
from typing import Annotated, Any

import typer

from pgl_dist.cli.messages import Overrides


def command(
    dataset: Annotated[str, typer.Argument(help="A name, a file or a folder.")],
    parts: Annotated[int, typer.Option(help="One for each rank of the job.")],
    output: Annotated[Path, typer.Option(help="A new folder, for use as dataset=.")],
    keys: Overrides = None,
) -> None:
    """Cut a graph into parts, so that each rank loads only its own."""
    from pgl_dist.config.keys import check_keys
    from pgl_dist.config.overrides import parse_overrides
    from pgl_dist.config.partition import PartitionJob
    from pgl_dist.errors import UserError
    from pgl_dist.partition.cache import given_data_keys
    from pgl_dist.partition.folder import PartitionFolder, write_partitions
    from pgl_dist.partition.plan import Plan
    from pgl_dist.partition.split import load_with_split
    from pgl_dist.storage.atomic import replacing
    from pgl_dist.storage.privacy import withheld_rights, withhold

    values = parse_overrides([f"dataset={dataset}", *(keys or [])]) | {"dataset": dataset}
    job = check_keys(PartitionJob, values, "pgl-dist partition")
    output = output.expanduser().resolve()
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise UserError(f"{output} already exists. Remove it, or set --output to a new folder.")
    plan = Plan.of(job, parts, 2 if job.hops is None else job.hops, job.seed)
    graph = load_with_split(job)
    with replacing(output) as draft:
        draft.mkdir()
        withhold(draft, withheld_rights(job.input_paths(), output))
        write_partitions(graph, plan, draft, given_data_keys(job))
    print(f"Wrote {parts} {plan.method} part(s) to {output}")
    _describe(PartitionFolder.open(output).marker)


def _describe(marker: dict[str, Any]) -> None:
    cut, edges, by_part = marker["cut_edges"], marker["edges"], marker["by_part"]
    print(f"cut: {cut:,} of {edges:,} edges ({cut / max(1, edges):.1%})")
    columns = {name: [p[name] for p in by_part] for name in ("nodes", "train", "arcs", "boundary")}
    print("part".ljust(8) + "".join(f"{name:>14}" for name in columns))
    for index, counts in enumerate(zip(*columns.values(), strict=True)):
        print(f"{index:<8}" + "".join(f"{count:>14,}" for count in counts))
    ratios = (max(c) * len(c) / sum(c) if any(c) else 1 for c in columns.values())
    print("balance " + "".join(f"{ratio:>14.2f}" for ratio in ratios) + "  (largest / mean)")
