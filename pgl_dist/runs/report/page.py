"""Puts the page together and writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.runs.report.lists import list_scores
from pgl_dist.runs.report.markup import note, section
from pgl_dist.runs.report.picture import picture
from pgl_dist.runs.scores import read_scores
from pgl_dist.storage.atomic import write_text
from pgl_dist.storage.vector_file import VectorFile

# A file that begins like this is an earlier report, and may be replaced.
_START = '<!doctype html>\n<html lang="en">\n<meta name="generator" content="pgl-dist">\n'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class ReportInputs:
    """What a report is made from."""

    folder: Path
    config: Mapping[str, Any]
    result: Mapping[str, Any]
    history: Sequence[Mapping[str, Any]]
    ids: NodeIds
    vectors: VectorFile
    labels: Labels | None


def write_report(run: ReportInputs, path: Path) -> Path:
    if find_spec("matplotlib") is None:
        raise UserError(
            "A report needs matplotlib, which the `report` extra adds. Run: pip install matplotlib"
        )
    try:
        if path.exists() and not _is_report(path):
            raise UserError(f"{path} exists and is not a report. Choose another path.")
        write_text(path, _page(run))
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror or error}. Choose another path."
        ) from None
    return path


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START.encode()


def _page(run: ReportInputs) -> str:
    from pgl_dist.runs.report import sections  # these two import matplotlib
    from pgl_dist.runs.report.scores import task_scores

    dataset = Path(run.config.get("dataset") or "a graph from Python").name
    title = escape(f"{run.config['model']} on {dataset}")
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    scores, metrics = read_scores(run.folder), run.result["metrics"]
    headline = metrics
    if scores:  # its own section has the rest
        headline = {
            f"{n} {scores['metric']}": metrics[n] for n in ("valid", "test") if n in metrics
        }
    parts = (
        _START,
        '<meta charset="utf-8">\n',
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n',
        f"<title>{title}</title>\n<style>\n{style}</style>\n<body>\n<h1>{title}</h1>\n",
        note(f"Trainer {run.config['trainer']}. Run folder {run.folder}"),
        sections.summary(headline, run.result, run.vectors.rows, run.vectors.columns),
        section("Scores", task_scores(metrics, scores)) if scores else "",
        list_scores(metrics, run.config["trainer"]),
        section("Training", sections.curves(run.history)),
        section("Where the time went", sections.time_by_rank(run.result)),
        section("Vectors", picture(run.ids, run.vectors, run.labels)),
        section("Config", sections.keys(run.config)),
        "</body>\n</html>\n",
    )
    return "".join(parts)
