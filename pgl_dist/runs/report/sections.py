"""The parts of the page that come from a run's config, result and records."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pgl_dist.runs.report.charts import Curve, line_chart, time_chart
from pgl_dist.runs.report.markup import facts, note, table

Record = Mapping[str, Any]
_SCORE = re.compile(r"(^|_)(acc|accuracy|f1|auc|mrr)($|_)")


def summary(metrics: Record, result: Record, nodes: int, columns: int) -> str:
    values: dict[str, Any] = dict(_numbers(metrics))
    if result["loss"]:
        values["final loss"] = result["loss"][-1]
    values |= {
        "nodes": nodes,
        "columns": columns,
        "epochs": len(result["loss"]),
        "seconds of training": float(sum(result["epoch_seconds"])),
        "ranks": result["world_size"],
        "engine": f"{result['engine']}, {result['device']}",
    }
    return facts(values, "cards")


def curves(history: Sequence[Record]) -> str:
    steps, epochs, evaluations = (
        [record for record in history if record["kind"] == kind]
        for kind in ("step", "epoch", "eval")
    )
    if not epochs:
        return note("The run took no steps, so it has no curves.")
    trained, evaluated = _by_name(epochs), _by_name(evaluations)
    losses = [Curve("mean of each epoch", *trained["loss"])]
    if len(steps) > len(epochs):
        places = np.array([step["step"] for step in steps]) * epochs[0]["epoch"] / epochs[0]["step"]
        losses.append(Curve("logged steps", places.tolist(), [s["loss"] for s in steps], True))
    scores = [Curve(f"training {n}", *points) for n, points in trained.items() if _SCORE.search(n)]
    for name, points in evaluated.items():
        (losses if "loss" in name else scores).append(Curve(name, *points))
    metric = evaluations[0].get("metric") if evaluations else None
    title = f"Scores ({metric})" if metric else "Scores"
    charts = line_chart("Loss", losses) + (line_chart(title, scores) if scores else "")
    advice = ""
    if not evaluations:
        advice = note("The run was not evaluated: it had nothing to score, or eval_every was 0.")
    elif len(evaluations) == 1 and len(epochs) > 1:
        advice = note("The run was evaluated once. Set eval_every for a curve.")
    return f'<div class="pair">{charts}</div>{advice}'


def time_by_rank(result: Record) -> str:
    by_rank = result.get("phase_seconds") or [{}] * result["world_size"]
    phases = list(dict.fromkeys(phase for rank in by_rank for phase in rank))
    columns = {"rank": list(range(len(by_rank)))}
    columns |= {f"{phase} (s)": [rank.get(phase, 0.0) for rank in by_rank] for phase in phases}
    for name, title in (
        ("peak_rss_mb", "peak memory (MB)"),
        ("peak_device_mb", "peak GPU memory (MB)"),
        ("bytes_sent", "bytes sent"),
    ):
        if any(result.get(name, ())):
            columns[title] = result[name]
    return (
        (time_chart(phases, by_rank) if phases else "")
        + table(list(columns), zip(*columns.values(), strict=True))
        + note(
            "These are the training steps, without loading, evaluation and checkpoints. "
            "A resumed run counts from its last start."
        )
    )


def keys(config: Record) -> str:
    def as_typed(value: Any) -> str:
        if value is None or isinstance(value, bool):
            return {None: "null", True: "true", False: "false"}[value]
        return str(value)

    return facts({name: as_typed(value) for name, value in config.items()}, "keys")


def _numbers(values: Record, prefix: str = "") -> list[tuple[str, float]]:
    found = []
    for name, value in values.items():
        if isinstance(value, Mapping):
            found += _numbers(value, f"{prefix}{name} ")
        elif isinstance(value, float | int):
            found.append((prefix + name, value))
    return found


def _by_name(records: Sequence[Record]) -> dict[str, tuple[list[float], list[float]]]:
    """The epochs and the values of each real number in the records. Counts are left out."""
    series: dict[str, tuple[list[float], list[float]]] = {}
    for record in records:
        for name, value in _numbers(record):
            if isinstance(value, float):
                epochs, values = series.setdefault(name, ([], []))
                epochs.append(record["epoch"])
                values.append(value)
    return series
