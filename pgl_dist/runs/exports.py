"""Writes a run in the forms that other tools read, a few megabytes of vectors at a time."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.config.user_models import ModelSource
from pgl_dist.data.cache.exports import record_export
from pgl_dist.devices.half import as_type
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import static_mode
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.runs.seen import seen_by, write_seen
from pgl_dist.storage.atomic import creating
from pgl_dist.storage.chunks import row_runs, runs_of
from pgl_dist.storage.npy_writer import write_npz_member
from pgl_dist.storage.table_writer import (
    Cells,
    vector_text,
    write_delimited,
    write_lines,
    write_parquet,
)
from pgl_dist.storage.tensor_file import tensor_header

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

_IDS_AT_ONCE = 1 << 16

_ROW_GROUP_BYTES = 1 << 23
# All that Python's str.split cuts at, since most readers of the format use it.
WHITE_SPACE = r"[\t-\r\x1c-\x1f\x{85}\pZ]|^$"

_PROJECTOR_CONFIG = """\
embeddings {
  tensor_name: "node_embedding"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""
_PROJECTOR_LIMIT = "it has no quoting for tabs and line breaks, and skips blank lines"


@dataclass(frozen=True)
class Source:
    """A run, and how it is to be exported."""

    run: "Run"
    raw_ids: bool
    model: ModelSource | None  # the code of a user's own GNN
    dtype: str  # of the exported vectors
    of_relations: bool = False  # of a knowledge graph, in place of its entities

    @cached_property
    def ids(self) -> NodeIds:
        return self.run.fitted.relation_vectors()[0] if self.of_relations else self.run.ids

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids), self.run.vector_file.columns

    def vectors(self, piece_bytes: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Each run of rows in order, with its vectors."""
        if not self.of_relations:
            return self.run.vector_file.pieces(piece_bytes)
        vectors = self.run.fitted.relation_vectors()[1]
        return ((run, vectors[run]) for run in runs_of(vectors))

    def pieces(self, piece_bytes: int | None = None) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """Runs of ids, as text, with their vectors."""
        for run, vectors in self.vectors(piece_bytes):
            yield self.ids.text(run.start, run.stop), self.as_exported(vectors)

    def as_exported(self, vectors: np.ndarray) -> np.ndarray:
        converted = as_type(vectors, self.dtype)
        if converted is not vectors and np.isinf(converted).any():
            raise UserError(
                f"The vectors hold values of up to {np.abs(vectors).max():.3g}, which {self.dtype} "
                "cannot. Export them as float32."
            )
        return converted

    def refuse_ids(self, pattern: str, format: str, reason: str) -> None:
        """Stops, before anything is written, if any id matches the regular expression."""
        ids = self.ids
        if ids.are_integers:
            return
        unfit = ids.values.filter(pc.match_substring_regex(ids.values, pattern))
        if len(unfit):
            examples = ", ".join(map(repr, unfit[:3].to_pylist()))
            raise UserError(
                f"The {format} format cannot hold {len(unfit):,} of the ids, such as {examples}, "
                f"since {reason}. Export to parquet, which holds any id."
            )


def write_word2vec(source: Source, path: Path) -> None:
    source.refuse_ids(WHITE_SPACE, "word2vec", "white space ends an id there")
    with path.open("wb") as file:
        file.write(b"%d %d\n" % source.shape)
        for ids, vectors in source.pieces():
            write_lines(file, [ids, vector_text(vectors, " ")], " ")


def write_tsv(source: Source, path: Path) -> None:
    pieces = (
        {"id": ids, **{f"v{number}": column for number, column in enumerate(vectors.T)}}
        for ids, vectors in source.pieces()
    )
    write_delimited(path, pieces, "\t", raw_ids=source.raw_ids)


def write_vector_parquet(source: Source, path: Path) -> None:
    pieces = (
        {
            "id": ids.cast(pa.string()),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1]),
        }
        for ids, vectors in source.pieces(_ROW_GROUP_BYTES)
    )
    write_parquet(path, pieces)


def write_npz(source: Source, path: Path) -> None:
    """The ids and the vectors, as NumPy's archive."""
    source.refuse_ids(r"\x00$", "npz", "NumPy drops a NUL at the end of a string")
    ids, (rows, columns) = source.ids, source.shape
    pieces = (ids.text(start, start + _IDS_AT_ONCE) for start in range(0, rows, _IDS_AT_ONCE))
    longest = max(pc.max(pc.utf8_length(piece)).as_py() for piece in pieces)
    text = np.dtype(f"<U{max(1, longest)}")
    # The 64 bytes are for the Python string that each id passes through.
    runs = row_runs(rows, 2 * text.itemsize + 64)
    names = (np.array(ids.text(run.start, run.stop).to_pylist(), text) for run in runs)
    vectors = map(source.as_exported, (piece for _, piece in source.vectors()))
    with zipfile.ZipFile(path, "w") as archive:
        write_npz_member(archive, "ids", text, (rows,), names)
        write_npz_member(archive, "embeddings", source.dtype, (rows, columns), vectors)


def write_projector(source: Source, folder: Path) -> None:
    """The folder that TensorBoard's Embedding Projector reads."""
    source.refuse_ids(r"[\t\r\n]|^[\s\pZ]*$", "projector", _PROJECTOR_LIMIT)
    labels = source.run.labels
    if labels and (unfit := [name for name in labels.classes if set(name) & set("\t\r\n")]):
        raise UserError(
            f"The projector format cannot hold the label {unfit[0]!r}, since {_PROJECTOR_LIMIT}. "
            "Export to tsv or parquet."
        )
    cells = Cells("\t", guard=not source.raw_ids)
    folder.mkdir()
    (folder / "projector_config.pbtxt").write_text(_PROJECTOR_CONFIG, encoding="utf-8")
    with (
        (folder / "vectors.tsv").open("wb") as numbers,
        (folder / "metadata.tsv").open("wb") as names,
    ):
        if labels:  # a single column must have no header
            names.write(b"id\tlabel\n")
        for run, vectors in source.vectors():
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


def write_paddle(source: Source, folder: Path) -> None:
    """A Paddle inference model that maps rows to vectors."""
    folder.mkdir()
    with (folder / "nodes.txt").open("wb") as file:
        file.writelines(source.ids.lines())
    shape = source.shape
    _save_program(shape, folder / "model")
    # A parameter file is its tensors end to end, and this model has only one.
    with (folder / "model.pdiparams").open("wb") as file:
        file.write(tensor_header(np.dtype(np.float32), shape))
        file.writelines(piece.data for _, piece in source.vectors())
    source.run.fitted.export_weights(folder)


def _save_program(shape: tuple[int, int], prefix: Path) -> None:
    """Paddle insists on saving values too, so it gets a single row to stand in for the table."""
    paddle = import_paddle()
    static, place = paddle.static, paddle.CPUPlace()
    scope = static.Scope()
    with static_mode(), static.scope_guard(scope):
        program = static.Program()
        with static.program_guard(program, static.Program()):
            rows = static.data("rows", [None], "int64")
            table = static.create_parameter(list(shape), "float32", name="node_embedding")
            found = paddle.gather(table, rows)
        scope.var("node_embedding").get_tensor().set(np.zeros((1, shape[1]), np.float32), place)
        static.save_inference_model(
            str(prefix), rows, found, static.Executor(place), program=program
        )


WRITERS: dict[str, Callable[[Source, Path], None]] = {
    "word2vec": write_word2vec,
    "tsv": write_tsv,
    "parquet": write_vector_parquet,
    "npz": write_npz,
    "projector": write_projector,
    "paddle": write_paddle,
    "inference": lambda source, folder: source.run.fitted.export_inference(folder, source.model),
}
_BY_SUFFIX = {".tsv": "tsv", ".parquet": "parquet", ".npz": "npz"}
_BY_SUFFIX |= dict.fromkeys(("", ".txt", ".vec", ".emb", ".w2v"), "word2vec")


def export(source: Source, format: str | None, path: Path) -> Path:
    """The output appears whole or not at all."""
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
    run = source.run
    _ = run.ids, run.labels  # a damaged run is refused, whichever of its files the format needs
    try:
        with creating(path) as draft:
            WRITERS[format](source, draft)
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror or error}. Choose another path."
        ) from None
    if path.is_file() and not source.of_relations:
        learned_labels = run.fitted.trained_on_labels
        record_export(path, lambda entry: write_seen(entry, seen_by(run)), learned_labels)
    return path
