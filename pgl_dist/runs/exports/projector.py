"""The folder that TensorBoard's Embedding Projector reads."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from pgl_dist.errors import UserError
from pgl_dist.graph.node_data import Labels
from pgl_dist.runs.exports.source import Source
from pgl_dist.storage.table_writer import Cells, vector_text, write_lines

_CONFIG = """\
embeddings {
  tensor_name: "node_embedding"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""
_REASON = "it has no quoting for tabs and line breaks, and skips blank lines"


def write_projector(source: Source, folder: Path) -> None:
    source.refuse_ids(r"[\t\r\n]|^[\s\pZ]*$", "projector", _REASON)
    labels = source.labels
    if labels and (unfit := [name for name in labels.classes if set(name) & set("\t\r\n")]):
        raise UserError(
            f"The projector format cannot hold the label {unfit[0]!r}, since {_REASON}. "
            "Export to tsv or parquet."
        )
    cells = Cells("\t", guard=not source.raw_ids)
    folder.mkdir()
    (folder / "projector_config.pbtxt").write_text(_CONFIG, encoding="utf-8")
    with (
        (folder / "vectors.tsv").open("wb") as numbers,
        (folder / "metadata.tsv").open("wb") as names,
    ):
        if labels:  # a single column must have no header
            names.write(b"id\tlabel\n")
        for run, vectors in source.vectors.pieces():
            write_lines(numbers, [vector_text(vectors, "\t")], "\t")
            ids = source.ids.text(run.start, run.stop)
            columns = [ids, _label_text(labels, run)] if labels else [ids]
            write_lines(names, [cells.guarded_text(column) for column in columns], "\t")
    cells.warn()


def _label_text(labels: Labels, run: slice) -> pa.Array:
    if labels.numeric:
        return pa.array([", ".join(map(str, row)) for row in labels.values[run]], pa.string())
    names = np.array([*labels.classes, ""], object)  # -1 takes the last
    if labels.multi_label:
        return pa.array([", ".join(names[:-1][row]) for row in labels.values[run]], pa.string())
    return pa.array(names[labels.values[run]], pa.string())
