"""Puts the page together and writes it."""

from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pgl_dist.errors import UserError
from pgl_dist.runs.contents import REPORT_START, is_report
from pgl_dist.runs.report.lists import list_scores
from pgl_dist.runs.report.markup import note, section
from pgl_dist.runs.report.picture import picture
from pgl_dist.runs.scores import read_scores
from pgl_dist.storage.atomic import write_text

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(run: "Run", path: Path) -> Path:
    if find_spec("matplotlib") is None:
        raise UserError(
            "A report needs matplotlib, which the `report` extra adds. Run: pip install matplotlib"
        )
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
    from pgl_dist.runs.report import sections  # these two import matplotlib
    from pgl_dist.runs.report.scores import task_scores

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
        sections.summary(headline, run.result, run.vector_file.rows, run.vector_file.columns),
        section("Scores", task_scores(metrics, scores)) if scores else "",
        list_scores(metrics, run.config["trainer"]),
        section("Warnings", *map(note, run.warnings)) if run.warnings else "",
        section("Training", sections.curves(run.history)),
        section("Where the time went", sections.time_by_rank(run.result)),
        section("Vectors", picture(run.ids, run.vector_file, run.labels)),
        section("Config", sections.keys(run.config)),
        "</body>\n</html>\n",
    )
    return "".join(parts)
