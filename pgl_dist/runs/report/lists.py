"""The part of the page that sets a run's recommendations beside popularity's."""

from collections.abc import Mapping
from typing import Any

from pgl_dist.evaluation.recall import NDCG, RECALL, popularity_warning
from pgl_dist.runs.report.markup import note, section, table


def list_scores(metrics: Mapping[str, Any], trainer: str) -> str:
    """Empty if the run ranked no held-out edges."""
    if RECALL not in metrics:
        return ""
    rows = [
        [title, metrics[prefix + RECALL], metrics[prefix + NDCG]]
        for title, prefix in (("this run", ""), ("popularity", "popularity_"))
    ]
    warning = popularity_warning(metrics, trainer)
    return section(
        "Recommendations",
        table(["ranked by", RECALL, NDCG], rows),
        note(warning) if warning else "",
        note("Each source's held-out targets compete with all the targets that it has not seen."),
    )
