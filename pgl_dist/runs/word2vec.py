"""The word2vec text format: a line of two counts, then an id and its numbers on each line."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.runs.tensor_file import row_runs


def write_word2vec(ids: NodeIds, vectors: np.ndarray, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{len(vectors)} {vectors.shape[1]}\n")
        for run in row_runs(len(vectors), 4 * vectors[:1].nbytes):
            names = ids.text(run.start, run.stop).to_pylist()
            if spaced := next((name for name in names if len(name.split()) != 1), None):
                raise UserError(
                    f"The word2vec format cannot hold the id '{spaced}', which has white space. "
                    "Export to another format, or read embeddings.npy and nodes.txt."
                )
            # Arrow prints the shortest text that reads back as the same float32.
            numbers = pa.array(vectors[run].reshape(-1)).cast(pa.string())
            starts = np.arange(len(names) + 1, dtype=np.int32) * vectors.shape[1]
            rows = pc.binary_join(pa.ListArray.from_arrays(starts, numbers), " ").to_pylist()
            file.writelines(f"{name} {row}\n" for name, row in zip(names, rows, strict=True))


def read_word2vec(path: Path) -> tuple[NodeIds, np.ndarray]:
    number = 1
    names: dict[str, None] = {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            rows, columns = map(int, file.readline().split())
            vectors = np.empty((rows, columns), np.float32)
            for number, line in enumerate(file, 2):  # noqa: B007
                if not line.strip():
                    continue
                name, *values = line.rsplit(None, columns)
                if len(values) != columns or name in names or len(names) == rows:
                    raise ValueError(f"expected a new id and {columns} numbers, in {rows} rows")
                vectors[len(names)] = values
                if not np.isfinite(vectors[len(names)]).all():
                    raise ValueError("a number is not finite")
                names[name] = None
        if len(names) != rows:
            raise ValueError(f"the file ends after {len(names)} of {rows} rows")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}.") from None
    except (ValueError, MemoryError) as error:
        raise UserError(
            f"{path}, line {number}: not word2vec text ({error}). That format has a line "
            "'ROWS COLUMNS', then an id and its numbers on each line."
        ) from None
    return NodeIds(pa.array(list(names), pa.large_string())), vectors
