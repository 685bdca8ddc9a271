"""What the outputs of a finished GNN are."""

from pgl_dist.errors import UserError
from pgl_dist.runs.predictions import Kind
from pgl_dist.runs.run import Run


def learned_from_edges(run: Run) -> bool:
    return bool(run.config.trainer == "unsupervised" or run.config.get("task") == "link")


def output_kind(run: Run) -> tuple[Kind, tuple[str, ...]]:
    """The kind of the model's outputs, and their names."""
    if learned_from_edges(run):
        return "embedding", ()
    labels = run.labels
    if labels is None:
        raise UserError(f"The run {run.path} has lost its labels.npz. Restore it from a copy.")
    if labels.numeric:
        return "targets", labels.classes
    return ("classes" if labels.multi_label else "class"), labels.classes
