"""Fits a FeatureSchema to a sample of the training nodes."""

import logging
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.features import DENSEST, FeatureTable, Matrix, dense, is_sparse, row_normalized
from pgl_dist.models.gnn.features.schema import (
    FeatureSchema,
    NodeInputs,
    TableSchema,
    category_places,
    table_parts,
)
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.node_rows import send_rows

log = logging.getLogger(__name__)

MOST_ENCODED_CATEGORIES = 100  # of a column; a rarer one is all zeros, as an unseen one is
_QUANTILES = 101
_FEWEST_WORDS = 50
# The sample has about this many values, within these numbers of rows.
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 22, 2_000, 200_000


def training_sample(
    inputs: NodeInputs, rows: np.ndarray, roles: np.ndarray, group: Group
) -> NodeInputs:
    """The same training nodes on every rank, however the graph was cut, ordered by row.

    A type with no training nodes is fitted on its nodes outside the split. So is a whole graph
    that has no split.
    """
    columns = inputs.columns
    kinds, table_of = 1, np.zeros(inputs.count, np.int32)
    if columns and columns.tables[0].node_type:
        kinds, table_of = len(columns.tables), columns.codes[:, -1]

    def count(chosen: np.ndarray) -> np.ndarray:
        own = np.bincount(table_of[chosen], minlength=kinds).tolist()
        return np.asarray(np.sum(group.gather_json(own), axis=0))

    trains = roles == 0
    usable = np.where(count(trains)[table_of] > 0, trains, roles < 0)
    matrix = inputs.matrix
    width = 1 if matrix is None or is_sparse(matrix) else max(matrix.shape[1], 1)
    wanted = np.clip(_SAMPLE_VALUES // width, _FEWEST_ROWS, _MOST_ROWS)
    draws = rows * ((5**0.5 - 1) / 2) % 1  # spread evenly over [0, 1), by the row alone
    places = np.flatnonzero(usable & (draws * count(usable)[table_of] < wanted))

    copies, counts = np.tile(places, group.size), np.full(group.size, len(places))
    order = np.argsort(all_to_all(group, rows[copies], counts))

    def gathered(values: Matrix | None) -> Matrix | None:
        if values is None or not values.shape[1]:
            return None if values is None else np.empty((len(order), 0), values.dtype)
        return send_rows(group, values[copies], counts)[order]

    return NodeInputs(
        len(order),
        gathered(matrix),
        columns and replace(columns, codes=np.asarray(gathered(columns.codes))),
        gathered(inputs.degrees),
        gathered(inputs.vectors),
    )


def fit_schema(sample: NodeInputs, keys: GnnKeys, directed: bool, weighted: bool) -> FeatureSchema:
    if sample.matrix is None and keys.normalize_features:
        raise UserError("The graph has no features, and normalize_features=true asks for them.")
    tables = []
    for table, numbers, codes, owned in table_parts(sample):
        schema = _fit_numbers(table, numbers[owned], keys)
        for (name, known), column in zip(table.texts.items(), codes[owned].T, strict=True):
            if keys.encode_categories and (kept := _categories(name, known, column)):
                schema.categories[name] = kept
        tables.append(schema)
    degrees = []
    if sample.degrees is not None:
        logs = np.log1p(sample.degrees[:, : 1 + directed], dtype=np.float64).T
        degrees = [(float(one.mean()), float(one.std()) if np.ptp(one) else 1.0) for one in logs]
    vectors = 0 if sample.vectors is None else sample.vectors.shape[1]
    return FeatureSchema(tables, degrees, vectors, directed, weighted)


def _fit_numbers(table: FeatureTable, numbers: Matrix, keys: GnnKeys) -> TableSchema:
    shared = ("width", "names", "listed", "node_type", "units", "left_out", "from_run")
    schema = TableSchema(**{name: getattr(table, name) for name in shared})
    if not (numbers.shape[0] and table.width):
        return replace(schema, normalize=table.normalized)
    words = not table.from_run and _are_word_counts(numbers)
    normalize = words if keys.normalize_features is None else keys.normalize_features
    if normalize and table.width == 1:
        raise UserError("normalize_features would make 1 of each value of one column. Remove it.")
    if normalize or table.normalized:
        schema, numbers = replace(schema, normalize=True), row_normalized(numbers)
    scaling = keys.scale_features
    if scaling == "auto":
        in_shape = words or schema.normalize or table.from_run or _are_vectors(table, numbers)
        scaling = "none" if in_shape else "quantile"

    if is_sparse(numbers) and numbers.nnz <= DENSEST * numbers.shape[0] * table.width:
        largest = np.zeros(table.width, np.float32)
        np.fmax.at(largest, numbers.indices, np.abs(numbers.data))
        return schema if scaling == "none" else replace(schema, scales=_unless_all(largest, 1))
    numbers = np.array(dense(numbers), np.float32)
    blank = np.isnan(numbers)
    numbers[:, blank.all(axis=0)] = 0
    fills, flags = np.median(numbers, axis=0), dict[bytes, int]()
    for column in np.flatnonzero(blank.any(axis=0)).tolist():
        fills[column] = np.nanmedian(numbers[:, column])
        flags.setdefault(blank[:, column].tobytes(), column)  # those blank together share one
    schema = replace(schema, fills=fills.tolist() if fills.any() else None, flags=[*flags.values()])
    return schema if scaling == "none" else _with_scales(schema, numbers, scaling)


def _are_word_counts(numbers: Matrix) -> bool:
    """Many columns of small values, nearly all 0 and none below it."""
    rows, width = numbers.shape
    values = np.nan_to_num(numbers.data if is_sparse(numbers) else numbers)
    if width < _FEWEST_WORDS or not 0 < np.count_nonzero(values) < rows * width / 4:
        return False
    sums = np.bincount(numbers.indices, values) if is_sparse(numbers) else values.sum(axis=0)
    # A column such as an age, beside many 0s and 1s, has a larger mean than any word.
    return bool(values.min() >= 0 and sums.max() <= 2 * rows)


def _are_vectors(table: FeatureTable, numbers: Matrix) -> bool:
    """Unnamed columns of like size, near 1. Left alone, they stay a map that ranks share."""
    if table.names or is_sparse(numbers):
        return False
    values = np.nan_to_num(numbers)
    spreads = values.std(axis=0)
    spreads = spreads[spreads > 0]
    if not len(spreads) or np.abs(values.mean(axis=0)).max() > 3:
        return False
    return bool(0.05 < spreads.max() < min(10, 10 * spreads.min()))


def _with_scales(schema: TableSchema, numbers: np.ndarray, scaling: str) -> TableSchema:
    """Columns of 0s and 1s stay as they are, and mostly zero ones keep their zeros."""
    marks = ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all(axis=0)
    spread = ~marks & ((np.abs(numbers) > 0).mean(axis=0) > DENSEST)
    shifts, scales = np.zeros(schema.width), np.nanmax(np.abs(numbers), axis=0).astype(np.float64)
    curves = []
    for column in np.flatnonzero(spread).tolist():
        values = numbers[:, column].astype(np.float64)
        values = values[~np.isnan(values)]
        if scaling == "quantile" or not np.ptp(values):
            curves.append((column, *normal_scores(values)))
            scales[column] = 1
        else:
            shifts[column], scales[column] = values.mean(), values.std()
    return replace(
        schema, shifts=_unless_all(shifts, 0), scales=_unless_all(scales, 1), curves=curves
    )


def normal_scores(values: np.ndarray) -> tuple[list[float], list[float]]:
    """Quantiles, and the normal distribution's at the same ranks. Ties take their middle rank."""
    ordered = np.sort(values)
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _QUANTILES), method="nearest"))
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")
    shares = np.clip(ranks / (2 * len(ordered)), 0.001, 0.999)
    return knots.tolist(), [round(NormalDist().inv_cdf(share), 6) for share in shares]


def _unless_all(values: np.ndarray, neutral: float) -> list[float] | None:
    values = np.where(values == 0, neutral, values)
    return values.tolist() if (values != neutral).any() else None


def _categories(name: str, known: list[str], codes: np.ndarray) -> list[str | None]:
    counts = np.bincount(codes[codes >= 0], minlength=len(known) + 1)
    distinct = np.count_nonzero(counts[:-1]) + counts[-1]
    if not distinct or distinct > max(10, counts.sum() / 2):
        cause = "hardly any two of them share a value" if distinct else "it is blank in all of them"
        log.warning("The column '%s' is no feature for the training nodes: %s.", name, cause)
        return []
    commonest = np.argsort(-counts[:-1], kind="stable")[:MOST_ENCODED_CATEGORIES]
    if distinct > len(commonest):
        log.info("The column '%s' is encoded by its %d commonest values.", name, len(commonest))
    kept: list[str | None] = [known[code] for code in np.sort(commonest) if counts[code]]
    return [*kept, None] if (codes < 0).any() else kept


def refuse_new_categories(schema: FeatureSchema, inputs: NodeInputs) -> None:
    """If most rows have a category that training never saw, they are spelled another way."""
    fitted = {table.node_type: table.categories for table in schema.tables}
    for part in table_parts(inputs):
        for name, kept in fitted.get(part.table.node_type, {}).items():
            places = category_places(name, kept, part)[part.owned]
            if None in kept:
                places = places[places != kept.index(None)]
            is_complete = len(kept) < MOST_ENCODED_CATEGORIES
            if is_complete and (places == -1).sum() > max(10, 0.9 * (places >= -1).sum()):
                raise UserError(
                    f"Nearly all values of the column '{name}' are new to the model. Spell them as "
                    f"in training ({', '.join(map(repr, filter(None, kept[:6])))}), or leave "
                    "them empty."
                )
