"""Reads a finished run."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from easydict import EasyDict

from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.runs.formats import RUN_FORMAT, read_versioned


class Run:
    """A finished run. `train` and `load_run` return one."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def config(self) -> EasyDict:
        """Every key as it was resolved."""
        return EasyDict(read_mapping(self.path / "config.yaml"))

    @cached_property
    def result(self) -> dict[str, Any]:
        """The content of result.json."""
        return dict(json.loads(self._file("result.json").read_text(encoding="utf-8")))

    @property
    def metrics(self) -> dict[str, Any]:
        """The final scores. Empty if there were no labels, or if eval_every was 0."""
        return dict(self.result["metrics"])

    @cached_property
    def ids(self) -> NodeIds:
        """The original ids, in the order of the rows of `embeddings`."""
        return NodeIds.read(self._file("nodes.txt"))

    @cached_property
    def embeddings(self) -> np.ndarray:
        """float32 [nodes, columns], mapped read-only from the file."""
        return np.asarray(np.load(self._file("embeddings.npy"), mmap_mode="r"))

    @cached_property
    def labels(self) -> Labels | None:
        """The labels that the graph had, by row."""
        if not (self.path / "labels.npz").exists():
            return None
        with np.load(self.path / "labels.npz") as stored:
            return Labels(stored["values"], tuple(stored["classes"].tolist()))

    def export(self, path: str | os.PathLike[str], format: str = "word2vec") -> Path:
        """Writes the run in a form that another tool reads, at a path that must be new."""
        from pgl_dist.runs.export import export

        return export(self, format, Path(path).expanduser())

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise UserError(f"The run {self.path} has lost its {name}. Restore it from a copy.")
        return self.path / name


def load_run(path: str | os.PathLike[str]) -> Run:
    """Opens the folder of a finished run."""
    folder = Path(path).expanduser()
    if not (folder / "run.json").is_file():
        raise UserError(f"{folder} is not a run folder. Give the folder that `train` printed.")
    read_versioned(folder / "run.json", RUN_FORMAT)
    if not (folder / "result.json").is_file():
        raise UserError(f"The run in {folder} has not finished. Continue it with resume=true.")
    return Run(folder.resolve())
