"""Reads rows of a run's vectors, or of any matrix in a file."""

from pgl_dist.ranking.scorers import Reader
from pgl_dist.storage.vector_file import VectorFile


def vector_reader(file: VectorFile) -> Reader:
    return file.read
