""".npy files of edges, alone or as the parts of one graph."""

from collections.abc import Sequence
from pathlib import Path

from pgl_dist.config.data import DataKeys
from pgl_dist.data.matrices import read_npy
from pgl_dist.data.parts import concatenate
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.objects import from_object
from pgl_dist.progress import phase


def read_edge_array(path: Path, keys: DataKeys) -> RawGraph:
    return from_object(read_npy(path), str(path), keys)


def read_array_parts(paths: Sequence[Path], keys: DataKeys) -> RawGraph:
    """Only a part of more than three edges shows whether edges are rows or columns."""
    shapes = {path: read_npy(path).shape for path in paths}
    filled = [path for path in paths if 0 not in shapes[path]] or paths
    in_columns = not keys.columns and all(shapes[path][:-1] == (2,) for path in filled)
    in_columns = in_columns and any(shapes[path][1] > 3 for path in filled)

    def read(path: Path) -> RawGraph:
        return from_object(read_npy(path).T if in_columns else read_npy(path), str(path), keys)

    with phase("Reading the parts", len(filled)) as progress:
        return concatenate(map(read, progress.counting(filled)))
