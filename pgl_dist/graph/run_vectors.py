"""The ids and vectors of a finished run, which another graph may take as its features."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.storage.vector_file import VectorFile
from pgl_dist.storage.versions import RUN_FORMAT, read_versioned


def finished_run(path: str | os.PathLike[str]) -> Path:
    """The full path of a run folder, once it is known to hold a finished run that we can read."""
    folder = Path(path).expanduser()
    if not (folder / "run.json").is_file():
        raise UserError(f"{folder} is not a run folder. Give the folder that `train` printed.")
    read_versioned(folder / "run.json", RUN_FORMAT)
    if not (folder / "result.json").is_file():
        raise UserError(f"The run in {folder} has not finished. Continue it with resume=true.")
    return folder.resolve()


class RunVectors:
    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def ids(self) -> NodeIds:
        """The original ids, in the order of the rows of `embeddings`."""
        ids = NodeIds.read(self._file("nodes.txt"))
        if len(ids) != self.vector_file.rows:
            raise UserError(
                f"The run {self.path} has {len(ids):,} ids in nodes.txt but "
                f"{self.vector_file.rows:,} rows in embeddings.npy. Restore them from a copy."
            )
        return ids

    @cached_property
    def embeddings(self) -> np.ndarray:
        """float32 [nodes, columns], mapped read-only from the file."""
        return self.vector_file.mapped

    @cached_property
    def vector_file(self) -> VectorFile:
        """embeddings.npy, for reading in pieces."""
        return VectorFile(self._file("embeddings.npy"))

    def _file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise UserError(f"The run {self.path} has lost its {name}. Restore it from a copy.")
        return self.path / name
