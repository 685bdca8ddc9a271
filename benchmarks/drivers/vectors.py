"""The arguments and the output that the embedding drivers share."""

import ast
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np


def read_keys() -> dict[str, Any]:
    """From arguments of the form --key=value. A value that is no Python literal is text."""
    keys = dict(word.removeprefix("--").split("=", 1) for word in sys.argv[1:])
    return {name: _literal(text) for name, text in keys.items()}


def write_vectors(path: str, ids: Sequence[str], tables: Sequence[np.ndarray], which: Any) -> None:
    """One table by its number, or their "sum": as word2vec text, or as arrays in an .npz."""
    vectors = np.sum(tables, axis=0) if which == "sum" else tables[which]
    if path.endswith(".npz"):
        np.savez(path, ids=np.asarray(ids, str), vectors=np.asarray(vectors, np.float32))
        return
    line = "%s" + " %.6g" * vectors.shape[1] + "\n"
    with Path(path).open("w") as file:
        print(*vectors.shape, file=file)
        file.writelines(line % (n, *row.tolist()) for n, row in zip(ids, vectors, strict=True))


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
