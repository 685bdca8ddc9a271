"""The recipe that turns node data into a model's input, for the training graph or any other."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgl_dist.data.nodes.layout import is_label_name
from pgl_dist.data.tabular.numbers import NO_NUMBER
from pgl_dist.errors import UserError
from pgl_dist.graph.features import (
    DATE,
    LARGEST_FEATURE,
    FeatureColumns,
    FeatureTable,
    Matrix,
    columns_of,
    compact,
    dense,
    is_sparse,
    row_normalized,
)
from pgl_dist.runs.run import Run
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.chunks import row_runs

log = logging.getLogger(__name__)

SCHEMA_FORMAT = 2
SCHEMA_FILE = "schema.json"


@dataclass(frozen=True, eq=False)
class NodeInputs:
    """What is known of some nodes, a row for each."""

    count: int
    matrix: Matrix | None
    columns: FeatureColumns | None
    degrees: np.ndarray | None = None  # [count, 2]: the number of arcs in, and out
    vectors: np.ndarray | None = None  # float32 [count, width], made for a graph with no features


@dataclass(frozen=True)
class TableSchema:
    """One table's share of the input: its numbers, then its flags, then its categories."""

    width: int
    names: list[str] | None = None
    listed: bool = False  # as in FeatureTable
    node_type: str | None = None  # if set, one more column marks the nodes of this type
    fills: list[float] | None = None  # what a blank becomes, before scaling; None for zeros
    shifts: list[float] | None = None  # a number becomes (number - shift) / scale
    scales: list[float] | None = None
    # Or it is interpolated: [column, ascending values, what each of them becomes].
    curves: list[tuple[int, list[float], list[float]]] = field(default_factory=list)
    flags: list[int] = field(default_factory=list)  # these columns get a 1 where they are blank
    # An input column for each category of each column of text. None stands for a blank.
    categories: dict[str, list[str | None]] = field(default_factory=dict)
    normalize: bool = False  # each row of numbers is first divided by its sum
    units: dict[str, str] = field(default_factory=dict)  # these three are as in FeatureTable
    left_out: list[int] = field(default_factory=list)
    from_run: bool = False

    @property
    def input_width(self) -> int:
        marks = sum(map(len, self.categories.values())) + (self.node_type is not None)
        return self.width + len(self.flags) + marks

    @property
    def keeps_zeros(self) -> bool:
        return self.shifts is None and not self.curves


@dataclass(frozen=True)
class FeatureSchema:
    """Fitted once and stored with the run, so that new data is read as the training data was."""

    tables: list[TableSchema]
    # The shift and scale of log(1 + degree): for arcs in, and in a directed graph for arcs out.
    degrees: list[tuple[float, float]] = field(default_factory=list)
    vectors: int = 0  # the columns of the vectors that the job made
    directed: bool = False  # of the training graph
    weighted: bool | None = False  # None if that is not known

    @property
    def width(self) -> int:
        """Of the model's input."""
        return sum(table.input_width for table in self.tables) + len(self.degrees) + self.vectors

    def write(self, folder: Path) -> None:
        write_json(folder / SCHEMA_FILE, {"format": SCHEMA_FORMAT, **asdict(self)})

    @classmethod
    def of_run(cls, run: Run) -> "FeatureSchema":
        return cls.parse(run.document(SCHEMA_FILE), run.path)

    @classmethod
    def parse(cls, content: dict[str, Any] | None, folder: Path) -> "FeatureSchema":
        """From the `content` of the file in `folder`."""
        try:
            facts = dict(content or {})
            del facts["format"]
            return cls([TableSchema(**table) for table in facts.pop("tables")], **facts)
        except (LookupError, TypeError) as error:
            raise UserError(
                f"{folder / SCHEMA_FILE} is missing or damaged ({error}). Restore it from a copy."
            ) from None


class TablePart(NamedTuple):
    """One table's columns of some nodes."""

    table: FeatureTable
    numbers: Matrix
    codes: np.ndarray
    owned: np.ndarray  # bool: the nodes that the table has rows for


def table_parts(inputs: NodeInputs) -> list[TablePart]:
    if (matrix := inputs.matrix) is None:
        return []
    columns = columns_of(matrix, inputs.columns)
    tables, codes = columns.tables, columns.codes
    parts, start, first = [], 0, 0
    for number, table in enumerate(tables):
        numbers = matrix if len(tables) == 1 else matrix[:, start : start + table.width]
        owned = codes[:, -1] == number if table.node_type else np.ones(inputs.count, bool)
        parts.append(TablePart(table, numbers, codes[:, first : first + len(table.texts)], owned))
        start, first = start + table.width, first + len(table.texts)
    return parts


def encode(schema: FeatureSchema, inputs: NodeInputs) -> Matrix:
    """float32 [nodes, schema.width]. Features that need no change are not copied."""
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
            pieces += _encode_table(table, found[table.node_type])
        else:  # this graph has no nodes of the type
            pieces.append(_zeros(inputs.count, table.input_width))
    if schema.degrees and inputs.degrees is not None:
        shifts, scales = np.array(schema.degrees).T
        logs = np.log1p(inputs.degrees[:, : len(shifts)], dtype=np.float64)
        pieces.append(((logs - shifts) / scales).astype(np.float32))
    if schema.vectors:
        pieces.append(inputs.vectors)
    return compact(_join_columns([piece for piece in pieces if piece.shape[1]] or pieces))


def _encode_table(schema: TableSchema, part: TablePart) -> list[Matrix]:
    _refuse_other_units(schema, part.table)
    numbers = _matched_numbers(schema, part)
    values = numbers.data if is_sparse(numbers) else numbers
    extremes = [pick.reduce(values, None, initial=0) for pick in (np.fmax, np.fmin)]
    if max(map(abs, extremes)) >= LARGEST_FEATURE:
        raise UserError(
            "A feature is infinite, or as large as the 3.4e38 that stands for no data. Write NaN "
            "for a value that is missing."
        )
    is_done = part.table.normalized and numbers is part.numbers
    if schema.normalize and not is_done:
        numbers = row_normalized(numbers)
    flags = [np.isnan(dense(numbers[:, schema.flags]))] if schema.flags else []
    marks = [
        category_places(name, kept, part)[:, None] == np.arange(len(kept))
        for name, kept in schema.categories.items()
    ]
    pieces = [_scaled(schema, numbers), *flags, *marks]
    if schema.node_type is not None:
        owned = part.owned[:, None]
        # Nodes of other types must keep zeros here, and only shifts and flags would change those.
        pieces = [*(piece if is_sparse(piece) else piece * owned for piece in pieces), owned]
    return [piece.astype(np.float32, copy=False) for piece in pieces]


def _refuse_other_units(schema: TableSchema, table: FeatureTable) -> None:
    if table.normalized and not schema.normalize:
        raise UserError(
            "These are normalised features, and the model takes them as they were written. Load "
            "them without normalize_features."
        )
    for name in set(schema.names or ()) & set(table.names or ()):
        trained, given = schema.units.get(name), table.units.get(name)
        # A file may leave a unit out, but a number is no date, and 12 is not 12%.
        if trained != given and ((trained and given) or trained in (DATE, "%") or given == DATE):
            raise UserError(
                f"The column '{name}' was written as {trained or 'plain numbers'} in training, and "
                f"is now {given or 'plain numbers'}. Write it as it was."
            )


def _matched_numbers(schema: TableSchema, part: TablePart) -> Matrix:
    """The schema's numeric columns, in its order."""
    table, numbers = part.table, part.numbers
    if schema.names is not None and table.names is not None:
        if schema.names == table.names:
            return numbers
        places = {name: place for place, name in enumerate(table.names)}
        # A column that is blank in every row was read as text with no categories.
        blank = {name for name, known in table.texts.items() if not known}
        places |= {name: table.width for name in schema.names if {name, name.split("[")[0]} & blank}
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
    if schema.left_out and table.width == schema.width + len(schema.left_out):
        return numbers[:, np.delete(np.arange(table.width), schema.left_out)]
    if table.width != schema.width:
        raise UserError(
            f"The graph has {table.width} feature columns, and the model takes {schema.width}. "
            "Give features of the kind that it was trained on."
        )
    if schema.names:
        raise UserError(
            "These features have no column names, so their order is unknown. Give a table with "
            f"the header of training: {', '.join(schema.names[:12])}."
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


def category_places(name: str, kept: list[str | None], part: TablePart) -> np.ndarray:
    """Each node's place among the `kept` categories: -1 for one that is new, or -2 for a blank."""
    table = part.table
    if name in table.texts:
        texts = table.texts[name]
        codes = part.codes[:, list(table.texts).index(name)]
    elif table.names and name in table.names:  # here its categories all look like numbers
        numbers = dense(part.numbers[:, [table.names.index(name)]]).ravel()
        values, codes = np.unique(numbers, return_inverse=True)
        texts = list(map(str, values))
    else:
        raise _missing([name], "categories", table)
    place_of = {_gist(text): place for place, text in enumerate(kept)}
    exact = {text: place for place, text in enumerate(kept)}
    places = [exact.get(text, place_of.get(_gist(text), -1)) for text in texts]
    blank = place_of.get(_gist(None), -2)
    return np.asarray(np.array([*places, -1, blank])[codes])


def _gist(text: str | None) -> str | float:
    """What is left of a category after pandas or a spreadsheet has rewritten it: 007 is 7.0."""
    plain = (text or "").strip().casefold()
    try:
        return "" if plain in NO_NUMBER else float({"true": "1", "false": "0"}.get(plain, plain))
    except ValueError:
        return plain


def _missing(names: list[str], kind: str, table: FeatureTable) -> UserError:
    found = [*(table.names or ()), *table.texts]
    advice = ", or list it in feature_columns=" if any(map(is_label_name, names)) else ""
    return UserError(
        f"The features{f' of the type {table.node_type}' if table.node_type else ''} have no "
        f"column of {kind} called {', '.join(map(repr, names[:8]))}, which the model was trained "
        f"on. Add it, blank where it is unknown{advice}. Their columns are: "
        f"{', '.join(found[:20])}."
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
