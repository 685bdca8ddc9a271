"""A recommender's model of format 1, whose hops ran over all users and favoured none."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.runs.checkpoints import read_manifest, write_manifest
from pgl_dist.storage.atomic import sync
from pgl_dist.storage.tensor_file import TensorFile, write_tensor


def todays_reader(folder: Path) -> Callable[[str], np.ndarray]:
    """Reads the tensors of a finished run's model/ by today's names."""
    added = _added_tensors(folder)
    return lambda name: added[name] if name in added else TensorFile(folder / name).read()


def upgrade_recommender(folder: Path) -> None:
    """Adds today's tensors to a recommender's checkpoints, where they lie."""
    for path in folder.glob("step-*"):
        try:
            manifest = read_manifest(path)
            tensors = manifest["tensors"]
            if "lists_hops" not in tensors or "format" in tensors:
                continue
            added = _added_tensors(path) | {"stalled": np.zeros(1, np.int64)}
        except (UserError, OSError):  # the job that resumes reports it
            continue
        for name, values in added.items():
            tensors[name] = write_tensor(path / name, values)
            sync(path / name)
        write_manifest(path, tensors, manifest["progress"])


def _added_tensors(folder: Path) -> dict[str, np.ndarray]:
    added = {"format": np.array([2]), "reach": np.full(3, np.iinfo(np.int64).max)}
    for use in ("lists", "vectors"):
        hops = TensorFile(folder / f"{use}_hops").read()
        added[f"{use}_neighbors"] = np.pad(hops, [(0, 0), (0, 1)])
    return added
