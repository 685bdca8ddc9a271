"""What a run stores of its scores beside the metrics: a GNN's baselines and figures in scores.json,
and a knowledge graph's scores by relation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pgl_dist.graph.run_vectors import run_file, run_has
from pgl_dist.runs.contents import RELATION_SCORES
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.versions import read_versioned

SCORES, SCORES_FORMAT = "scores.json", 1
RELATION_SCORES_FORMAT = 1


def write_scores(
    run: Path, metric: str, baseline: str, baselines: Mapping[str, float], detail: Mapping[str, Any]
) -> None:
    """`baselines` is by the names of the run's metrics, and `baseline` says what scored them."""
    content = {"metric": metric, "baseline": baseline, "baselines": baselines, "detail": detail}
    write_json(run / SCORES, {"format": SCORES_FORMAT, **content})


def read_scores(run: Path) -> dict[str, Any] | None:
    """None for a run that has no such file: an embedding, an unscored GNN, or an older one."""
    return read_versioned(run_file(run, SCORES), SCORES_FORMAT) if run_has(run, SCORES) else None


def write_relation_scores(run: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    write_json(run / RELATION_SCORES, {"format": RELATION_SCORES_FORMAT, "relations": rows})


def read_relation_scores(run: Path) -> list[dict[str, Any]]:
    """Empty, unless the run has scored test triples."""
    if not run_has(run, RELATION_SCORES):
        return []
    return list(read_versioned(run_file(run, RELATION_SCORES), RELATION_SCORES_FORMAT)["relations"])


def score_lines(run: Path, metrics: Mapping[str, Any]) -> list[str]:
    """A line to print for each metric, with its baseline if the run has one."""
    scores, lines = read_scores(run), []
    for name, value in metrics.items():
        line = f"{name}: {value:.4f}" if isinstance(value, float) else f"{name}: {value}"
        if scores and name in scores["baselines"]:
            metric = f"{scores['metric']}; " if name in ("valid", "test") else ""
            line += f" ({metric}{scores['baseline']} gives {scores['baselines'][name]:.4f})"
        lines.append(line)
    return lines
