"""Chooses a format's writer, and makes its output appear whole or not at all."""

from collections.abc import Callable
from pathlib import Path

from pgl_dist.data.cache.exports import record_export
from pgl_dist.errors import UserError, suggestion
from pgl_dist.runs.exports import tables
from pgl_dist.runs.exports.npz import write_npz
from pgl_dist.runs.exports.paddle_model import write_paddle
from pgl_dist.runs.exports.projector import write_projector
from pgl_dist.runs.exports.source import Source
from pgl_dist.runs.seen import seen_by, write_seen
from pgl_dist.storage.atomic import creating

WRITERS: dict[str, Callable[[Source, Path], None]] = {
    "word2vec": tables.write_word2vec,
    "tsv": tables.write_tsv,
    "parquet": tables.write_vector_parquet,
    "npz": write_npz,
    "projector": write_projector,
    "paddle": write_paddle,
    "inference": lambda source, folder: source.fitted.export_inference(folder, source.model),
}
_BY_SUFFIX = {".tsv": "tsv", ".parquet": "parquet", ".npz": "npz"}
_BY_SUFFIX |= dict.fromkeys(("", ".txt", ".vec", ".emb", ".w2v"), "word2vec")


def export(source: Source, format: str | None, path: Path) -> Path:
    format = format or _BY_SUFFIX.get(path.suffix.lower())
    if format is None:
        raise UserError(f"The name {path} gives no format. Choose one of: {', '.join(WRITERS)}.")
    if format not in WRITERS:
        raise UserError(
            f"There is no export format '{format}'.{suggestion(format, WRITERS)} "
            f"The formats are: {', '.join(WRITERS)}."
        )
    if source.raw_ids and format not in ("tsv", "projector"):
        raise UserError(
            f"Raw ids apply to tsv and projector only: {format} never alters an id. Leave it out."
        )
    if source.dtype not in ("float32", "float16"):
        raise UserError(f"There is no export dtype '{source.dtype}'. Choose float32 or float16.")
    if source.dtype == "float16" and format not in ("parquet", "npz"):
        raise UserError(f"Only parquet and npz hold float16, and not {format}. Leave dtype out.")
    if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip", ".zst"):
        raise UserError(f"{path}: an export is not compressed. Leave {path.suffix} off its name.")
    try:
        with creating(path) as draft:
            WRITERS[format](source, draft)
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror or error}. Choose another path."
        ) from None
    if path.is_file():
        run, learned_labels = source.fitted.run, source.fitted.trained_on_labels
        record_export(path, lambda entry: write_seen(entry, seen_by(run)), learned_labels)
    return path
