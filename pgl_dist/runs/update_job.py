"""What a model family is given for an update, and what it hands back."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.errors import UserError
from pgl_dist.graph.ids import number_nodes
from pgl_dist.runs.folder import RunFolder


@dataclass(frozen=True)
class Change:
    """How the run that a family has written differs from the old one."""

    new_nodes: int
    old_edges: int  # that the old run had learned from
    new_edges: int  # that the update has learned from
    detached_nodes: int = 0  # new ones that have edges, but no path to an old node
    drift: float | None = None  # as in `drift_of`. If None, it is measured on the two runs' files.


@dataclass
class UpdateJob:
    rows: Any  # a Path, or what was given in Python
    where: str  # names the rows in messages
    keys: Mapping[str, Any]  # as the user gave them. The family refuses those that it cannot use.
    folder: RunFolder  # empty and hidden. It moves to its `home` once the family has returned.
    threads: int
    earlier: Sequence[Mapping[str, Any]]  # `Run.updates` of the old run
    warnings: Sequence[str]  # it grows as they are logged
    digest: str | None = None

    def take_rows(
        self, names: Sequence[pa.Array], numbers: Sequence[np.ndarray | None] = ()
    ) -> None:
        """Records the rows as they were read, and refuses them if an earlier update had them.

        Each of `names` is a column of ids or relations, and each of `numbers` one of weights or
        times. Neither the order of the rows nor the form of their file matters.
        """
        ids, places = number_nodes(names)
        columns = [*places, *(column for column in numbers if column is not None)]
        table = np.array(columns, "<f8")
        digest = hashlib.sha256(b"".join(ids.lines()))
        digest.update(table[:, np.lexsort(table)].tobytes())
        self.digest = digest.hexdigest()[:32]
        for update in self.earlier:
            if update["digest"] == self.digest:
                raise UserError(
                    f"{self.where}: the run has these rows already, from the update that made "
                    f"{update['run']}. Give only rows that are new."
                )


def drift_of(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """1 - the cosine, by pair of vectors. A run's drift is its mean over all old nodes.

    A node that had no vector has not drifted.
    """
    lengths = [np.sqrt(np.einsum("ij,ij->i", one, one, dtype=np.float64)) for one in (old, new)]
    scales = lengths[0] * lengths[1]
    cosines = np.einsum("ij,ij->i", old, new, dtype=np.float64) / np.where(scales > 0, scales, 1)
    return np.asarray((1 - cosines.clip(max=1)) * (lengths[0] > 0))
