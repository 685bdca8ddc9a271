"""The formats of one file with a line, or a row, for each node."""

from pathlib import Path

import pyarrow as pa

from pgl_dist.runs.exports.source import Source
from pgl_dist.storage.table_writer import vector_text, write_delimited, write_lines, write_parquet

_ROW_GROUP_BYTES = 1 << 23
# All that Python's str.split cuts at, since most readers of the format use it.
WHITE_SPACE = r"[\t-\r\x1c-\x1f\x{85}\pZ]|^$"


def write_word2vec(source: Source, path: Path) -> None:
    source.refuse_ids(WHITE_SPACE, "word2vec", "white space ends an id there")
    with path.open("wb") as file:
        file.write(f"{source.vectors.rows} {source.vectors.columns}\n".encode())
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
