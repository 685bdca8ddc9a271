"""Reads word2vec text: a line of two counts, then an id and its numbers on each line."""

from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts
from pgl_dist.graph.ids import NodeIds


def read_word2vec(path: Path) -> tuple[NodeIds, np.ndarray]:
    number = 1
    names: dict[str, None] = {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            sizes = file.readline().split()
            if len(sizes) != 2 or not all(map(str.isdecimal, sizes)):
                raise ValueError("expected two counts")
            rows, columns = map(int, sizes)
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
    except UnicodeError:
        raise UserError(
            f"{path}: not word2vec text, since it is binary, packed or not in UTF-8. Give a "
            "run's folder, or vectors that were saved as plain text."
        ) from None
    except (ValueError, MemoryError) as error:
        raise UserError(
            f"{path}, line {number}: not word2vec text ({error}). That format has a line "
            "'ROWS COLUMNS', then an id and its numbers on each line."
        ) from None
    return NodeIds(from_texts(names)), vectors
