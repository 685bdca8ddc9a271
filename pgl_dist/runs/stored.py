"""Reads the files of a finished run."""

import json
import os
import zipfile
from functools import cached_property
from typing import Any

import numpy as np
from easydict import EasyDict

from pgl_dist.config.user_models import ModelSource
from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.errors import UserError
from pgl_dist.graph.node_data import Labels
from pgl_dist.graph.run_vectors import RunVectors, finished_run


class StoredRun(RunVectors):
    """Each file is read when it is first asked for."""

    # The code of a user's own model. `train` sets it, and it is never taken from the folder.
    own_model: ModelSource | None = None

    @cached_property
    def config(self) -> EasyDict:
        """Every key as it was resolved."""
        return EasyDict(read_mapping(self.path / "config.yaml"))

    @cached_property
    def result(self) -> dict[str, Any]:
        """The content of result.json."""
        return self._parse("result.json", self._file("result.json").read_bytes())

    @property
    def metrics(self) -> dict[str, Any]:
        """The final scores. Empty if there were no labels, or if eval_every was 0."""
        return dict(self.result["metrics"])

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """The records of metrics.jsonl, whose `kind` is "step", "epoch" or "eval"."""
        lines = self._file("metrics.jsonl").read_bytes().splitlines()
        return [self._parse("metrics.jsonl", line) for line in lines]

    @cached_property
    def labels(self) -> Labels | None:
        """The labels that the graph had, by row."""
        if not (path := self.path / "labels.npz").exists():
            return None
        try:
            with path.open("rb") as file, np.load(file) as stored:
                return Labels(stored["values"], tuple(stored["classes"].tolist()))
        except (ValueError, LookupError, EOFError, TypeError, zipfile.BadZipFile):
            raise UserError(f"{path} is damaged. Restore it from a copy.") from None

    def _parse(self, name: str, text: bytes) -> dict[str, Any]:
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{self.path / name} is damaged ({error}). Restore it from a copy."
            ) from None


def open_run(path: str | os.PathLike[str]) -> StoredRun:
    return StoredRun(finished_run(path))
