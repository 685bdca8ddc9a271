"""Brings checkpoints of format 1 up to date, where they lie."""

from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.runs.checkpoints import read_manifest, write_manifest
from pgl_dist.storage.atomic import sync
from pgl_dist.storage.tensor_file import write_tensor


def upgrade_checkpoints(folder: Path) -> None:
    for path in folder.glob("step-*"):
        try:
            manifest = read_manifest(path)
        except UserError:  # the job that resumes reports it
            continue
        if manifest["format"] > 1:
            continue
        tensors = manifest["tensors"]
        progress = manifest["progress"]
        progress["evaluated_step"] = progress["step"]  # it was saved after its step's evaluation
        if "best_score" in tensors:  # a GNN, which had no `patience`
            tensors["stalled"] = write_tensor(path / "stalled", np.zeros(1, np.int64))
            sync(path / "stalled")
        write_manifest(path, tensors, progress)
