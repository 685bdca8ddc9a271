"""Writes a run in the forms that other tools read."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pgl_dist.atomic import replacing
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.ids import NodeIds
from pgl_dist.runs.paddle_model import write_lookup_model
from pgl_dist.runs.run import Run
from pgl_dist.runs.word2vec import write_word2vec

WRITERS: dict[str, Callable[[NodeIds, np.ndarray, Path], None]] = {
    "word2vec": write_word2vec,
    "paddle": write_lookup_model,
}


def export(run: Run, format: str, path: Path) -> Path:
    if format not in WRITERS:
        raise UserError(
            f"There is no export format '{format}'.{suggestion(format, WRITERS)} "
            f"The formats are: {', '.join(WRITERS)}."
        )
    if path.exists():
        raise UserError(f"{path} exists. Remove it, or choose another path.")
    with replacing(path) as draft:
        WRITERS[format](run.ids, run.embeddings, draft)
    return path
