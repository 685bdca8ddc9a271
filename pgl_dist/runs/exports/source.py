"""What an export is made from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.config.user_models import ModelSource
from pgl_dist.devices.half import as_type
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.runs.fitted import FittedModel
from pgl_dist.storage.vector_file import VectorFile

_IDS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Source:
    fitted: FittedModel
    ids: NodeIds
    vectors: VectorFile
    labels: Labels | None
    raw_ids: bool
    model: ModelSource | None = None  # the code of a user's own GNN
    dtype: str = "float32"  # of the exported vectors

    def pieces(self, piece_bytes: int | None = None) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """Runs of ids, as text, with their vectors."""
        for run, vectors in self.vectors.pieces(piece_bytes):
            yield self.ids.text(run.start, run.stop), self.as_exported(vectors)

    def as_exported(self, vectors: np.ndarray) -> np.ndarray:
        converted = as_type(vectors, self.dtype)
        if converted is not vectors and np.isinf(converted).any():
            raise UserError(
                f"The vectors hold values of up to {np.abs(vectors).max():.3g}, which {self.dtype} "
                "cannot. Export them as float32."
            )
        return converted

    def id_pieces(self) -> Iterator[pa.Array]:
        for start in range(0, len(self.ids), _IDS_AT_ONCE):
            yield self.ids.text(start, start + _IDS_AT_ONCE)

    def refuse_ids(self, pattern: str, format: str, reason: str) -> None:
        """Stops, before anything is written, if any id matches the regular expression."""
        if self.ids.are_integers:
            return
        unfit = self.ids.values.filter(pc.match_substring_regex(self.ids.values, pattern))
        if len(unfit):
            examples = ", ".join(map(repr, unfit[:3].to_pylist()))
            raise UserError(
                f"The {format} format cannot hold {len(unfit):,} of the ids, such as {examples}, "
                f"since {reason}. Export to parquet, which holds any id."
            )
