"""Applies a FeatureSchema to the features of the training graph, or of any other."""

import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pgl_dist.data.nodes.feature_rows import row_normalized
from pgl_dist.errors import UserError
from pgl_dist.graph.features import FeatureTable, Matrix, compact, dense, is_sparse
from pgl_dist.models.gnn.features.schema import FeatureSchema, NodeInputs, TableSchema
from pgl_dist.storage.chunks import row_runs

log = logging.getLogger(__name__)


class TablePart(NamedTuple):
    """One table's columns of some nodes."""

    table: FeatureTable
    numbers: Matrix
    codes: np.ndarray
    owned: np.ndarray  # bool: the nodes that the table has rows for


def table_parts(inputs: NodeInputs) -> list[TablePart]:
    if (matrix := inputs.matrix) is None:
        return []
    tables = inputs.columns.tables if inputs.columns else (FeatureTable(matrix.shape[1]),)
    codes = inputs.columns.codes if inputs.columns else np.empty((inputs.count, 0), np.int32)
    parts, start, first = [], 0, 0
    for number, table in enumerate(tables):
        numbers = matrix if len(tables) == 1 else matrix[:, start : start + table.width]
        owned = codes[:, -1] == number if table.node_type else np.ones(inputs.count, bool)
        parts.append(TablePart(table, numbers, codes[:, first : first + len(table.texts)], owned))
        start, first = start + table.width, first + len(table.texts)
    return parts


def encode(schema: FeatureSchema, inputs: NodeInputs, normalize: bool = False) -> Matrix:
    """float32 [nodes, schema.width]. Features that need no change are not copied.

    `normalize` applies normalize_features, to the schema's columns and not to any others.
    """
    found = {part.table.node_type: part for part in table_parts(inputs)}
    if schema.tables and not found:
        raise UserError(
            "The model was trained on node features, and this graph has none. Set features= to a "
            "file like the one that it was trained on."
        )
    if schema.tables and (None in found) != (schema.tables[0].node_type is None):
        form = "one table" if None not in found else "a table for each type, as {type: file}"
        raise UserError(f"The model takes its features as {form}. Give features= in that form.")
    pieces = []
    for table in schema.tables:
        if table.node_type in found:
            pieces += _encode_table(table, found[table.node_type], normalize)
        else:  # this graph has no nodes of the type
            pieces.append(_zeros(inputs.count, table.input_width))
    if schema.degrees and inputs.degrees is not None:
        shifts, scales = np.array(schema.degrees).T
        logs = np.log1p(inputs.degrees[:, : len(shifts)], dtype=np.float64)
        pieces.append(((logs - shifts) / scales).astype(np.float32))
    if schema.vectors:
        pieces.append(inputs.vectors)
    return compact(_join_columns([piece for piece in pieces if piece.shape[1]] or pieces))


def _encode_table(schema: TableSchema, part: TablePart, normalize: bool) -> list[Matrix]:
    numbers = _matched_numbers(schema, part)
    numbers = row_normalized(numbers) if normalize else numbers
    flags = np.isnan(dense(numbers[:, schema.flags])) if schema.flags else None
    marks = [_one_hot(name, kept, part) for name, kept in schema.categories.items()]
    pieces = [_scaled(schema, numbers), *([] if flags is None else [flags]), *marks]
    if schema.node_type is not None:
        owned = part.owned[:, None]
        # Nodes of other types must keep zeros here, and only shifts and flags would change those.
        pieces = [*(piece if is_sparse(piece) else piece * owned for piece in pieces), owned]
    return [piece.astype(np.float32, copy=False) for piece in pieces]


def _matched_numbers(schema: TableSchema, part: TablePart) -> Matrix:
    """The schema's numeric columns, in its order."""
    table, numbers = part.table, part.numbers
    if schema.names is not None and table.names is not None:
        if schema.names == table.names:
            return numbers
        places = {name: place for place, name in enumerate(table.names)}
        # A column that is blank in every row was read as text with no categories.
        places |= {name: table.width for name, known in table.texts.items() if not known}
        if missing := [name for name in schema.names if name not in places]:
            raise _missing(missing, "numbers", table)
        if extra := sorted(set(table.names) - {*schema.names, *schema.categories}):
            log.info("The model was not trained on %s, which is left out.", ", ".join(extra[:12]))
        order = [places[name] for name in schema.names]
        if table.width in order:
            numbers = _join_columns([numbers, np.full((len(part.owned), 1), np.nan, np.float32)])
        return numbers[:, order]
    if table.listed and table.width < schema.width:
        return _join_columns([numbers, _zeros(len(part.owned), schema.width - table.width)])
    if table.listed and schema.listed and table.width > schema.width:
        log.info("Feature numbers from %d on are new to the model, and left out.", schema.width)
        return numbers[:, : schema.width]
    if table.width != schema.width:
        raise UserError(
            f"The graph has {table.width} feature columns, and the model takes {schema.width}. "
            "Give features of the kind that it was trained on."
        )
    if schema.names:
        log.warning(
            "These features have no column names, so they are taken to be in the order of "
            "training: %s.",
            ", ".join(schema.names[:12]),
        )
    return numbers


def _scaled(schema: TableSchema, numbers: Matrix) -> Matrix:
    values = numbers.data if is_sparse(numbers) else numbers
    blanks = any(np.isnan(values[run]).any() for run in row_runs(len(values), values[:1].nbytes))
    if schema.keeps_zeros and schema.scales is None and not blanks:
        return numbers
    fills = np.array(schema.fills or np.zeros(schema.width))
    shifts = np.array(schema.shifts or np.zeros(schema.width))
    scales = np.array(schema.scales or np.ones(schema.width))
    if is_sparse(numbers) and schema.keeps_zeros:
        numbers = numbers.copy()
        filled = np.where(np.isnan(values), fills[numbers.indices], values)
        numbers.data = (filled / scales[numbers.indices]).astype(np.float32)
        return numbers
    scaled = np.empty(numbers.shape, np.float32)
    for run in row_runs(len(scaled), 8 * schema.width):
        chunk = dense(numbers[run])
        chunk = (np.where(np.isnan(chunk), fills, chunk) - shifts) / scales
        for column, knots, scores in schema.curves:
            chunk[:, column] = np.interp(chunk[:, column], knots, scores)
        scaled[run] = chunk
    return scaled


def _one_hot(name: str, kept: list[str | None], part: TablePart) -> np.ndarray:
    """A category that training never saw is all zeros."""
    table = part.table
    if name in table.texts:
        code_of: dict[str | None, int] = {text: k for k, text in enumerate(table.texts[name])}
        code_of[None] = -1
        codes = part.codes[:, list(table.texts).index(name), None]
        return np.asarray(codes == np.array([code_of.get(text, -2) for text in kept]))
    if name not in (table.names or ()):
        raise _missing([name], "categories", table)
    # Here the column happens to hold only categories that look like numbers.
    numbers = dense(part.numbers[:, [(table.names or []).index(name)]])
    marks = np.zeros((len(numbers), len(kept)), bool)
    for place, text in enumerate(kept):
        if text is None:
            marks[:, [place]] = np.isnan(numbers)
        else:
            with suppress(ValueError):
                number = {"true": 1, "false": 0}.get(text.lower(), text)
                marks[:, [place]] = numbers == np.float32(number)
    return marks


def _missing(names: list[str], kind: str, table: FeatureTable) -> UserError:
    found = [*(table.names or ()), *table.texts]
    return UserError(
        f"The features{f' of the type {table.node_type}' if table.node_type else ''} have no "
        f"column of {kind} called {', '.join(map(repr, names[:8]))}, which the model was trained "
        f"on. Add it, blank where it is unknown. Their columns are: {', '.join(found[:20])}."
    )


def _zeros(rows: int, columns: int) -> Matrix:
    from scipy import sparse

    return sparse.csr_matrix((rows, columns), dtype=np.float32)


def _join_columns(pieces: list[Matrix]) -> Matrix:
    if len(pieces) == 1:
        return pieces[0] if is_sparse(pieces[0]) else np.ascontiguousarray(pieces[0])
    if not any(map(is_sparse, pieces)):
        return np.ascontiguousarray(np.hstack(pieces))
    from scipy import sparse

    return sparse.hstack(list(map(sparse.csr_matrix, pieces)), "csr", np.float32)
