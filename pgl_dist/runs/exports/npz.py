"""Exports the ids and the vectors as NumPy's archive."""

import zipfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from pgl_dist.runs.exports.source import Source
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.npy_writer import write_npz_member


def write_npz(source: Source, path: Path) -> None:
    source.refuse_ids(r"\x00$", "npz", "NumPy drops a NUL at the end of a string")
    rows, columns = source.vectors.rows, source.vectors.columns
    longest = max(pc.max(pc.utf8_length(ids)).as_py() for ids in source.id_pieces())
    text = np.dtype(f"<U{max(1, longest)}")
    # The 64 bytes are for the Python string that each id passes through.
    runs = row_runs(rows, 2 * text.itemsize + 64)
    ids = (np.array(source.ids.text(run.start, run.stop).to_pylist(), text) for run in runs)
    vectors = map(source.as_exported, (piece for _, piece in source.vectors.pieces()))
    with zipfile.ZipFile(path, "w") as archive:
        write_npz_member(archive, "ids", text, (rows,), ids)
        write_npz_member(archive, "embeddings", source.dtype, (rows, columns), vectors)
