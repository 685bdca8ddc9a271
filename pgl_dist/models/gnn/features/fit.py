"""Fits a FeatureSchema to a sample of the training nodes."""

import logging
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from pgl_dist.graph.features import DENSEST, FeatureTable, Matrix, dense, is_sparse
from pgl_dist.models.gnn.features.encode import table_parts
from pgl_dist.models.gnn.features.schema import FeatureSchema, NodeInputs, TableSchema

log = logging.getLogger(__name__)

MOST_ENCODED_CATEGORIES = 100  # of a column; a rarer one is all zeros, as an unseen one is
_QUANTILES = 101
_LARGEST_UNSCALED = 100  # a column whose root mean square is larger draws a warning to scale it


def fit_schema(
    sample: NodeInputs, scaling: str, degree_columns: int, categories: bool
) -> FeatureSchema:
    """`categories` says whether columns of text are encoded."""
    tables = []
    for table, numbers, codes, owned in table_parts(sample):
        if table.texts and not categories:
            log.warning(
                "Columns of text are left out of the features: %s. To use them, set "
                "encode_categories=true.",
                ", ".join(map(repr, list(table.texts)[:12])),
            )
            table, codes = replace(table, texts={}), codes[:, :0]
        tables.append(_fit_table(table, numbers[owned], codes[owned], scaling))
    degrees = []
    if sample.degrees is not None:
        logs = np.log1p(sample.degrees[:, :degree_columns], dtype=np.float64).T
        degrees = [(float(one.mean()), float(one.std()) if np.ptp(one) else 1.0) for one in logs]
    vectors = 0 if sample.vectors is None else sample.vectors.shape[1]
    return FeatureSchema(tables, scaling, degrees, vectors)


def _fit_table(
    table: FeatureTable, numbers: Matrix, codes: np.ndarray, scaling: str
) -> TableSchema:
    categories = {
        name: kept
        for (name, known), column in zip(table.texts.items(), codes.T, strict=True)
        if (kept := _categories(name, known, column))
    }
    schema = TableSchema(
        table.width, table.names, table.listed, table.node_type, categories=categories
    )
    if not (numbers.shape[0] and table.width):
        return schema
    if is_sparse(numbers) and numbers.nnz <= DENSEST * numbers.shape[0] * table.width:
        largest = np.zeros(table.width, np.float32)
        np.fmax.at(largest, numbers.indices, np.abs(numbers.data))
        return schema if scaling == "none" else replace(schema, scales=_unless_all(largest, 1))
    numbers = np.array(dense(numbers), np.float32)
    blank = np.isnan(numbers)
    numbers[:, blank.all(axis=0)] = 0
    fills = np.median(numbers, axis=0)
    flags = np.flatnonzero(blank.any(axis=0)).tolist()
    for column in flags:
        fills[column] = np.nanmedian(numbers[:, column])
    schema = replace(schema, fills=fills.tolist() if fills.any() else None, flags=flags)
    if scaling == "none":
        _warn_if_unscaled(table, numbers)
        return schema
    return _with_scales(schema, numbers, scaling)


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
            curves.append((column, *_normal_scores(values)))
            scales[column] = 1
        else:
            shifts[column], scales[column] = values.mean(), values.std()
    return replace(
        schema, shifts=_unless_all(shifts, 0), scales=_unless_all(scales, 1), curves=curves
    )


def _normal_scores(values: np.ndarray) -> tuple[list[float], list[float]]:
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


def _warn_if_unscaled(table: FeatureTable, numbers: np.ndarray) -> None:
    sizes = np.sqrt(np.nanmean(np.square(numbers, dtype=np.float64), axis=0))
    if sizes[column := int(sizes.argmax())] > _LARGEST_UNSCALED:
        log.warning(
            "The feature %s has values of about %.3g, which drown the others and upset training. "
            "Set scale_features=standard, or quantile.",
            *(repr(table.names[column]) if table.names else column + 1, sizes[column]),
        )


def warn_of_new_categories(schema: FeatureSchema, inputs: NodeInputs) -> None:
    """If most rows have a category that training never saw, they are likely spelled another way."""
    fitted = {table.node_type: table.categories for table in schema.tables}
    for table, _, codes, owned in table_parts(inputs):
        for place, (name, texts) in enumerate(table.texts.items()):
            kept = fitted.get(table.node_type, {}).get(name)
            if not kept or len(kept) >= MOST_ENCODED_CATEGORIES:  # rare ones were left out
                continue
            filled = codes[owned & (codes[:, place] >= 0), place]
            new = filled[np.isin(filled, [k for k, text in enumerate(texts) if text not in kept])]
            if len(new) > max(10, len(filled) / 2):
                log.warning(
                    "Most values of the column '%s' are new to the model, such as '%s', and tell "
                    "it nothing. Spell them as in training: %s.",
                    *(name, texts[new[0]], ", ".join(map(repr, filter(None, kept[:6])))),
                )
