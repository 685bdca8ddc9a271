"""NumPy, SciPy and MATLAB files: adjacency matrices, gnn-benchmark archives and node data."""

import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import ArrayLike

from pgl_dist.config.data import DataKeys
from pgl_dist.data.by_node import ByNode
from pgl_dist.data.damage import reading
from pgl_dist.data.limits import ARRAY_FLOOR, check_unpacked
from pgl_dist.data.notes import note
from pgl_dist.data.raw import RawGraph, as_ids, coded
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_numbers, to_numbers
from pgl_dist.graph.features import Matrix
from pgl_dist.graph.ids import MAX_NODES


def read_npy(path: Path) -> np.ndarray:
    with reading(path, "a NumPy array"):
        return np.asarray(np.load(path, mmap_mode="r"))


def read_sparse(path: Path) -> Matrix:
    with reading(path, "a SciPy matrix"), _open_archive(path) as archive:
        if "format" not in archive:
            raise ValueError(f"it holds {', '.join(archive)}. Write it with scipy.sparse.save_npz")
        return _saved_matrix(path)


def read_npz(path: Path, keys: DataKeys) -> RawGraph:
    with reading(path, "a .npz file"), _open_archive(path) as archive:
        if "format" in archive:
            return from_matrix(_saved_matrix(path), str(path), keys)
        if "IDs" in archive:
            return _from_pecanpy(archive, str(path), keys)
        if (adjacency := _csr(archive, "adj")) is None:
            raise UserError(
                f"{path}: it holds {', '.join(archive)}, and so is not a SciPy matrix, nor in "
                "the layout of gnn-benchmark or PecanPy. Write the adjacency with "
                "scipy.sparse.save_npz."
            )
        features, labels = _csr(archive, "attr"), _csr(archive, "labels")
        features = archive.get("attr_matrix") if features is None else features
        labels = archive.get("labels") if labels is None else labels.toarray()
        names = None
        if labels is not None and "class_names" in archive:
            try:
                names = tuple(map(str, archive["class_names"]))
            except ValueError:
                note(f"{path}: the class names are pickled, so the classes are numbered.")
        return replace(
            from_matrix(adjacency, str(path), keys),
            features=None if features is None else feature_rows(features, str(path)),
            labels=None if labels is None else label_rows(labels, str(path), names),
        )


def _from_pecanpy(archive: Mapping[str, np.ndarray], where: str, keys: DataKeys) -> RawGraph:
    """`IDs` names the rows of a CSR matrix, or of the dense matrix `data`."""
    from scipy import sparse

    ids = archive["IDs"].astype(str).tolist()
    if "indptr" in archive:
        indices = archive["indices"]
        values = archive["data"] if "data" in archive else np.ones(len(indices))
        matrix = sparse.csr_matrix((values, indices, archive["indptr"]), (len(ids), len(ids)))
        matrix.check_format()
    else:
        matrix = archive["data"]
    if matrix.shape != (len(set(ids)),) * 2:
        raise ValueError("`IDs` must have one id for each row of the matrix, and none twice")
    return with_node_names(from_matrix(matrix, where, keys), ids, ids, where)


def with_node_names(
    raw: RawGraph, rows: Iterable[object], columns: Iterable[object], where: str
) -> RawGraph:
    """What `from_matrix` gave, with the ids that the matrix's rows and columns have."""
    by_row, by_column = as_ids(rows, where), as_ids(columns, where)
    sources = coded(to_numbers(raw.sources).astype(np.int32), by_row)
    targets = coded(to_numbers(raw.targets).astype(np.int32), by_column)
    return replace(raw, sources=sources, targets=targets, nodes=[by_row, by_column])


def _open_archive(path: Path) -> NpzFile:
    with zipfile.ZipFile(path) as packed:
        check_unpacked(path, sum(member.file_size for member in packed.infolist()), ARRAY_FLOOR)
    archive: NpzFile = np.load(path)
    return archive


def _saved_matrix(path: Path) -> Matrix:
    from scipy import sparse

    matrix = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix


def _csr(archive: Mapping[str, np.ndarray], name: str) -> Matrix | None:
    from scipy import sparse

    for prefix in (f"{name}_", f"{name}_matrix."):
        if f"{prefix}indptr" in archive:
            arrays = tuple(archive[prefix + part] for part in ("data", "indices", "indptr"))
            matrix = sparse.csr_matrix(arrays, shape=tuple(archive[f"{prefix}shape"]))
            matrix.check_format()
            return matrix
    return None


def read_mat(path: Path, keys: DataKeys) -> RawGraph:
    """`network` or the only square matrix, with `group` and `features` if they are there."""
    from scipy import io, sparse

    with reading(path, "a MATLAB file", io.matlab.MatReadError), path.open("rb") as file:
        if io.matlab.matfile_version(file)[0] == 2:
            raise ValueError("it has version 7.3. Save it with save(..., '-v7')")
        stored = io.loadmat(file)
        if "Problem" in stored:  # of the SuiteSparse collection
            stored = {"network": stored["Problem"]["A"][0, 0]}
        matrices = {name.lower(): m for name, m in stored.items() if hasattr(m, "shape")}
        for matrix in filter(sparse.issparse, matrices.values()):
            matrix.tocsc().check_format()
        square = [name for name, m in matrices.items() if m.shape[0] > 1 and len(set(m.shape)) == 1]
        if "network" not in matrices and len(square) != 1:
            raise ValueError(f"it holds {', '.join(matrices)}. Name the adjacency matrix `network`")
        raw = from_matrix(
            matrices["network" if "network" in matrices else square[0]], str(path), keys
        )
        if name := next((n for n in ("group", "labels", "label") if n in matrices), None):
            labels = matrices[name].toarray() if sparse.issparse(matrices[name]) else matrices[name]
            raw = replace(
                raw, labels=label_rows(labels.T if len(labels) == 1 else labels, str(path))
            )
        if name := next((n for n in ("features", "attributes", "attrb") if n in matrices), None):
            raw = replace(raw, features=feature_rows(matrices[name], str(path)))
    return raw


def check_shape(shape: tuple[int, ...], where: str, keys: DataKeys) -> None:
    if len(shape) != 2 or (shape[0] != shape[1] and not (keys.node_types or keys.relations)):
        raise UserError(
            f"{where}: the matrix has the shape {shape}, but an adjacency matrix is square. If its "
            "rows and columns are two kinds of nodes, name them, as in node_types=[user,item]."
        )
    if max(shape) > MAX_NODES:
        raise UserError(f"{where}: it has {max(shape):,} nodes. The limit is {MAX_NODES:,}.")


def from_matrix(matrix: Matrix, where: str, keys: DataKeys, first_id: int = 0) -> RawGraph:
    """Entry (i, j) is an edge from node id i to node id j. Entries of 0 are not edges."""
    from scipy import sparse

    check_shape(matrix.shape, where, keys)
    entries = sparse.coo_matrix(matrix)
    kept = entries.data != 0
    sources = from_numbers(entries.row[kept].astype(np.int64) + first_id)
    targets = from_numbers(entries.col[kept].astype(np.int64) + first_id)
    nodes = from_numbers(np.arange(matrix.shape[0], dtype=np.int64) + first_id)
    raw = RawGraph(sources, targets, nodes=[nodes])
    square = matrix.shape[0] == matrix.shape[1] and not keys.node_types
    if keys.directed is None and square and (entries != entries.T).nnz:
        note(f"{where}: not symmetric, but read as undirected. Set directed=true to keep its arcs.")
    weighted = (entries.data[kept] != 1).any() if keys.weighted is None else keys.weighted
    return with_weights(raw, entries.data[kept], where) if weighted else raw


def with_weights(raw: RawGraph, values: ArrayLike, where: str) -> RawGraph:
    try:
        if np.iscomplexobj(values):
            raise ValueError("they are complex")
        with np.errstate(over="ignore"):
            weights = np.asarray(values, np.float32)
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{where}: the weights are not real numbers ({error}). "
            "Set weighted=false to ignore them."
        ) from None
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        edge = int(bad[0])
        raise UserError(
            f"{where}: the edge from '{raw.sources[edge].as_py()}' to "
            f"'{raw.targets[edge].as_py()}' has the weight {weights[edge]}, but a weight must be a "
            "finite number, 0 or more. Set weighted=false to ignore them."
        )
    return replace(raw, weights=weights)


def feature_rows(values: Matrix, where: str) -> ByNode:
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
        raise UserError(
            f"{where}: it holds {values.dtype} values in the shape {values.shape}, but features "
            "are numbers in the shape (nodes, columns)."
        )
    if isinstance(values, np.ndarray):
        return ByNode.rows(values[:, None] if values.ndim == 1 else values, where)
    return ByNode.rows(values.tocsr(), where)


def label_rows(values: np.ndarray, where: str, names: tuple[str, ...] | None = None) -> ByNode:
    """From a class for each row (negative or NaN for none), or a row of 0s and 1s."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    numeric = values.dtype.kind in "biuf"
    if values.ndim == 2 and numeric and ((values == 0) | (values == 1)).all():
        marks = values != 0
        names = names or tuple(map(str, range(marks.shape[1])))
        if marks.sum(axis=1).max(initial=0) > 1:
            return ByNode.rows(marks, where, names)
        return ByNode.rows(np.where(marks.any(axis=1), marks.argmax(axis=1), -1), where, names)
    if values.ndim != 1 or not (values.dtype.kind in "US" or (numeric and _whole(values))):
        raise UserError(
            f"{where}: it holds {values.dtype} values in the shape {values.shape}, but labels are "
            "a whole number or a name for each node, or a row of 0s and 1s for each."
        )
    values = values.astype({"f": np.float64, "U": str, "S": str}.get(values.dtype.kind, int))
    known = values >= 0 if numeric else values != ""
    found = values[known].astype(np.int64) if numeric else values[known]
    codes = np.full(len(values), -1, np.int32)
    if names and numeric and found.max(initial=0) < len(names):
        codes[known] = found
        return ByNode.rows(codes, where, names)
    classes, codes[known] = np.unique(found, return_inverse=True)
    return ByNode.rows(codes, where, tuple(map(str, classes)))


def _whole(values: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return True
    return bool((np.isnan(values) | (np.isfinite(values) & (values == np.rint(values)))).all())
