import json
import os
from typing import Annotated, Any

import typer

from pgl_dist.cli.messages import AsJson, Overrides


def command(
    dataset: Annotated[str, typer.Argument(help="A name, a file or a folder.")],
    keys: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Describe a graph as it would be read."""
    import numpy as np

    from pgl_dist.config.data import DataKeys
    from pgl_dist.config.keys import check_keys
    from pgl_dist.config.overrides import parse_overrides
    from pgl_dist.data.load import load_dataset

    if not os.path.exists(dataset):  # noqa: PTH110
        dataset = dataset.removeprefix("dataset=")  # as train takes it
    # The empty key makes a second dataset an error.
    values = parse_overrides(["dataset=", *(keys or [])]) | {"dataset": dataset}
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
    if graph.labels is not None and graph.labels.numeric:
        facts["targets"] = len(graph.labels.classes)
        facts["labelled"] = len(graph.labels.labelled_rows())
    elif graph.labels is not None:
        facts["classes"] = len(graph.labels.classes)
        facts["labelled"] = len(graph.labels.labelled_rows())
        facts["multi_label"] = graph.labels.multi_label
    if graph.split is not None:
        facts |= {part: len(rows) for part, rows in vars(graph.split).items()}
    lines = (f"{name}: {json.dumps(value)}" for name, value in facts.items())
    print(json.dumps(facts) if as_json else "\n".join(lines))
