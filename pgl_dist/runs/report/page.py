"""The page and its sections, which come from a run's config, result, records and scores."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.evaluation.links import NDCG, RECALL, popularity_warning
from pgl_dist.runs.contents import RELATION_SCORES, REPORT_START, is_report
from pgl_dist.runs.report.charts import Curve, line_chart, scatter_chart, time_chart
from pgl_dist.runs.report.markup import facts, note, section, table
from pgl_dist.runs.report.picture import picture
from pgl_dist.runs.scores import read_relation_scores, read_scores
from pgl_dist.storage.atomic import write_text

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run


_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

Record = Mapping[str, Any]
_SCORE = re.compile(r"(^|_)(acc|accuracy|f1|auc|mrr)($|_)")

_MOST_CLASSES, _MOST_RELATIONS = 100, 500
_RANKED_BY = {
    "this run": "",
    "popularity": "popularity_",
    "recent popularity": "recent_popularity_",
}
_SETS = {"valid": "validation", "test": "test"}


def write_report(run: "Run", path: Path) -> Path:
    try:
        page = _page(run)
        if path.exists() and not is_report(path):
            raise UserError(f"{path} exists and is not a report. Choose another path.")
        write_text(path, page)
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror or error}. Choose another path."
        ) from None
    return path


def _page(run: "Run") -> str:
    dataset = Path(run.config.get("dataset") or "a graph from Python").name
    title = escape(f"{run.config['model']} on {dataset}")
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    scores, metrics = read_scores(run.path), run.result["metrics"]
    headline = metrics
    if scores:  # its own section has the rest
        headline = {
            f"{n} {scores['metric']}": metrics[n] for n in ("valid", "test") if n in metrics
        }
    parts = (
        REPORT_START,
        '<meta charset="utf-8">\n',
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n',
        f"<title>{title}</title>\n<style>\n{style}</style>\n<body>\n<h1>{title}</h1>\n",
        note(f"Trainer {run.config['trainer']}. Run folder {run.path}"),
        summary(headline, run.result, run.vector_file.rows, run.vector_file.columns),
        section("Scores", task_scores(metrics, scores)) if scores else "",
        list_scores(metrics, run.config["trainer"]),
        relation_scores(read_relation_scores(run.path), run.result),
        section("Warnings", *map(note, run.warnings)) if run.warnings else "",
        section("Training", curves(run.history)),
        section("Where the time went", time_by_rank(run.result)),
        section("Vectors", picture(run.ids, run.vector_file, run.labels)),
        section("Config", keys(run.config)),
        "</body>\n</html>\n",
    )
    return "".join(parts)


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


def task_scores(metrics: Record, scores: Record) -> str:
    """A GNN's scores beside their baselines, and by class or target. `scores` is scores.json."""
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
    own = [
        [_SETS[n], metrics[n], metrics[f"own_table_{n}"]]
        for n in _SETS
        if f"own_table_{n}" in metrics
    ]
    if own:
        parts.append(table(["set", f"{scores['metric']} with the links", "own table alone"], own))
        parts.append(note("The last column is that of boosted trees on each target's own row."))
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


def list_scores(metrics: Record, trainer: str) -> str:
    """The run's recommendations beside popularity's. Empty if it ranked no held-out edges."""
    if RECALL not in metrics:
        return ""
    rows = [
        [title, metrics[prefix + RECALL], metrics[prefix + NDCG]]
        for title, prefix in _RANKED_BY.items()
        if prefix + RECALL in metrics
    ]
    warning = popularity_warning(metrics, trainer)
    return section(
        "Recommendations",
        table(["ranked by", RECALL, NDCG], rows),
        note(warning) if warning else "",
        note("Each source's held-out targets compete with all the targets that it has not seen."),
    )


def relation_scores(rows: Sequence[Record], result: Record) -> str:
    """A knowledge graph's scores on each relation's test triples, the commonest first."""
    if not rows:
        return ""
    shown = sorted(rows, key=lambda row: -row["triples"])[:_MOST_RELATIONS]
    text = result["protocol"]["triples"]
    if len(shown) < len(rows):
        text += f" These are {len(shown)} of {len(rows):,} relations; {RELATION_SCORES} has all."
    cells = (list(row.values()) for row in shown)
    return section("Scores by relation", note(text), table(list(rows[0]), cells))
