"""A GNN's scores beside their baselines, and by class or by target."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgl_dist.runs.report.charts import scatter_chart
from pgl_dist.runs.report.markup import note, table

Record = Mapping[str, Any]
_MOST_CLASSES = 100
_SETS = {"valid": "validation", "test": "test"}


def task_scores(metrics: Record, scores: Record) -> str:
    """`scores` is the run's scores.json."""
    detail, baselines = scores["detail"], scores["baselines"]
    rows = [
        [_SETS[role], metric, metrics[name], baseline]
        for name, baseline in baselines.items()
        for role, _, metric in [name.partition("_")]
        if metric and name in metrics
    ]
    parts = [
        table(["set", "metric", "model", scores["baseline"]], rows),
        note(f"The model was chosen by {scores['metric']}."),
    ]
    if "classes" in detail:
        parts.append(_by_class(detail, _SETS[detail["role"]]))
    if "confusion" in detail:
        parts.append(_confusion(detail))
    if "targets" in detail:
        parts.append(_by_target(detail, _SETS[detail["role"]]))
    return "".join(parts)


def _by_class(detail: Record, role: str) -> str:
    true, guessed, right = (np.array(detail[name]) for name in ("true", "predicted", "right"))
    ratios = [right / guessed.clip(1), right / true.clip(1), 2 * right / (true + guessed).clip(1)]
    columns = [detail["classes"], *(each.tolist() for each in (true, guessed, *ratios))]
    shown = np.sort(np.argsort(-true, kind="stable")[:_MOST_CLASSES])
    text = f"By class, on the {role} nodes."
    if len(shown) < len(true):
        text += f" These are the largest {len(shown)} of {len(true):,}; scores.json has all."
    if "positive" in detail:
        text += f" Average precision is that of class {detail['positive']}."
    header = ["class", "nodes", "predicted", "precision", "recall", "F1"]
    return note(text) + table(header, ([column[i] for column in columns] for i in shown))


def _confusion(detail: Record) -> str:
    matrix = detail["confusion"]
    names = [*detail["confusion_classes"], "all others"][: len(matrix)]
    rows = ([name, *counts] for name, counts in zip(names, matrix, strict=True))
    text = "Confusion matrix: a row for each true class, and a column for each predicted class."
    return note(text) + table(["true class", *names], rows)


def _by_target(detail: Record, role: str) -> str:
    rows = zip(detail["targets"], detail["r2"], detail["rmse"], strict=True)
    charts = (
        scatter_chart(f"Predicted against true {name}", np.array(points))
        for name, points in zip(detail["targets"], detail["points"], strict=False)
    )
    return (
        note(f"By target, on the {role} nodes. A chart has {len(detail['points'][0]):,} of them.")
        + table(["target", "R²", "RMSE"], rows)
        + f'<div class="pair">{"".join(charts)}</div>'
    )
