"""Exact nearest neighbours by cosine, in one pass over the file."""

import numpy as np

from pgl_dist.storage.vector_file import VectorFile


def nearest_rows(vectors: VectorFile, row: int, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The `top` other rows that are most like `row`, and their cosines, best first.

    A tie goes to the lower row. A vector of zeros has the cosine 0 with every other.
    """
    query = vectors.read(row, row + 1)[0]
    query = query / (np.linalg.norm(query) or np.float32(1))
    rows, cosines = np.empty(0, np.int64), np.empty(0, np.float32)
    for run, piece in vectors.pieces():
        norms = np.sqrt(np.einsum("ij,ij->i", piece, piece))
        # Not BLAS, whose rounding depends on a row's place, so that equal vectors tie.
        found = np.einsum("ij,j->i", piece, query) / np.where(norms > 0, norms, np.float32(1))
        better = np.flatnonzero(found > (cosines[-1] if len(cosines) == top else -np.inf))
        better = better[better != row - run.start]
        rows = np.concatenate([rows, better + run.start])
        cosines = np.concatenate([cosines, found[better]])
        order = np.argsort(-cosines, kind="stable")[:top]
        rows, cosines = rows[order], cosines[order]
    return rows, cosines.clip(-1, 1)
