"""The commands that read a graph and train nothing."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

import pgl_dist
from pgl_dist.cli.messages import AsJson, Overrides, RawIds, parsed_keys
from pgl_dist.errors import UserError

Dataset = Annotated[str, typer.Argument(help="A name, a file or a folder.")]


def info(
    dataset: Dataset,
    keys: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Describe a graph as it would be read."""
    import numpy as np

    from pgl_dist.config.data import DataKeys
    from pgl_dist.config.keys import check_keys
    from pgl_dist.data.load import load_dataset

    if not os.path.exists(dataset):  # noqa: PTH110
        dataset = dataset.removeprefix("dataset=")  # as train takes it
    # The empty key makes a second dataset an error.
    values = parsed_keys(["dataset=", *(keys or [])]) | {"dataset": dataset}
    graph = load_dataset(check_keys(DataKeys, values, "data keys"))
    facts: dict[str, Any] = {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "directed": graph.directed,
        "weighted": graph.weighted,
        "max_degree": int(graph.outdegree().max()),
    }
    if graph.dislikes is not None:  # `edges` counts what the files link, and these two divide it
        facts["edges"] += len(graph.dislikes)
        facts |= {"liked_edges": graph.num_edges, "disliked_edges": len(graph.dislikes)}
    if graph.types is not None:
        counts = (int((graph.types.values == k).sum()) for k in range(len(graph.types.names)))
        facts["types"] = dict(zip(graph.types.names, counts, strict=True))
    if graph.records is not None and graph.records.relations is not None:
        records = np.bincount(graph.records.relations).tolist()
        facts["relations"] = dict(zip(graph.records.relation_names, records, strict=True))
    if graph.feature_matrix is not None:
        facts["features"] = graph.feature_matrix.shape[1]
    tables = graph.feature_columns.tables if graph.feature_columns else ()
    if texts := sum(len(table.texts) for table in tables):
        facts["text_columns"] = texts
    if graph.labels is not None:
        facts["targets" if graph.labels.numeric else "classes"] = len(graph.labels.classes)
        facts["labelled"] = len(graph.labels.labelled_rows())
        if not graph.labels.numeric:
            facts["multi_label"] = graph.labels.multi_label
    if graph.split is not None:
        facts |= {part: len(rows) for part, rows in vars(graph.split).items()}
    lines = (f"{name}: {json.dumps(value)}" for name, value in facts.items())
    print(json.dumps(facts) if as_json else "\n".join(lines))


def partition(
    dataset: Dataset,
    parts: Annotated[int, typer.Option(help="One for each rank of the job.")],
    output: Annotated[Path, typer.Option(help="A new folder, for use as dataset=.")],
    keys: Overrides = None,
) -> None:
    """Cut a graph into parts, so that each rank loads only its own."""
    from pgl_dist.config.keys import check_keys
    from pgl_dist.config.partition import PartitionJob
    from pgl_dist.partition.cache import given_data_keys
    from pgl_dist.partition.folder import PartitionFolder, write_partitions
    from pgl_dist.partition.plan import Plan
    from pgl_dist.partition.split import load_with_split
    from pgl_dist.storage.atomic import replacing
    from pgl_dist.storage.privacy import withheld_rights, withhold

    values = parsed_keys([f"dataset={dataset}", *(keys or [])]) | {"dataset": dataset}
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


def walks(
    dataset: Dataset,
    output: Annotated[Path, typer.Option(help="A new .txt, .csv, .tsv or .parquet file.")],
    keys: Overrides = None,
    raw_ids: RawIds = False,
) -> None:
    """Write random walks, one a line.

    Keys are the data keys, and model, epoch, walk_len, p, q, metapaths, seed and threads.
    """
    values = parsed_keys(keys)
    if taken := {"dataset", "output", "raw_ids"} & set(values):
        raise UserError(f"'{taken.pop()}' is no key here: pgl-dist walks DATASET --output FILE")
    print(f"Wrote {pgl_dist.walks(dataset, output, raw_ids=raw_ids, **values)}")
