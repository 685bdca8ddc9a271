"""Items that nobody has touched. Their features give them vectors, by which they join the lists."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pgl_dist.graph.features import dense, is_sparse
from pgl_dist.graph.graph import Graph
from pgl_dist.ranking.lists import Lists, RowSets
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import Among, DotScorer, Reader, Scorer, runs_of_rows
from pgl_dist.spectral.dense import gram, scale_to_unit, serial_blas

log = logging.getLogger(__name__)

_MOST_FITTED_ITEMS, _MOST_COLUMNS = 20_000, 1024  # the latter of numbers, and of categories
_MOST_BINNED_COLUMNS, _BINS = 32, 8  # a few numbers may each count by their range, as a price does
_RIDGES = (0.1, 1.0, 10.0, 100.0, 1000.0)
_USERS, _PLACES = 1000, 20  # of the lists that set the new items' scale
_MOST_SHARE = 0.2  # of those places


class NewItems(NamedTuple):
    rows: np.ndarray  # int32 rows of the graph, ascending
    vectors: np.ndarray  # float32, in the space of the other items' vectors
    scale: np.ndarray  # [1]: the factor on a product of vectors that makes it a score of the lists


@dataclass(frozen=True)
class WithNewItems:
    """Ranks the touched items by the filter and the new ones by their vectors, in one list."""

    touched: Scorer
    new: Among

    @classmethod
    def of(cls, scorer: Scorer, users: Reader, new: NewItems, items: range) -> "WithNewItems":
        def vectors(rows: np.ndarray) -> np.ndarray:
            return np.asarray(new.vectors[np.searchsorted(new.rows, rows)] * new.scale[0])

        touched = scorer.among(np.setdiff1d(np.arange(items.start, items.stop), new.rows))
        return cls(touched, Among(DotScorer(users, vectors), new.rows))

    def best(
        self, sources: np.ndarray, targets: range, excluded: RowSets, top: int, threads: int
    ) -> Lists:
        parts = [
            one.best(sources, targets, excluded, top, threads) for one in (self.touched, self.new)
        ]
        rows, scores = map(np.hstack, zip(*parts, strict=True))
        order = np.lexsort((rows, -scores, rows < 0))[:, :top]
        return Lists(np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1))

    def pairs(self, sources: np.ndarray, targets: np.ndarray, threads: int) -> np.ndarray:
        scores = self.touched.pairs(sources, targets, threads)
        is_new = np.isin(targets, self.new.rows)
        scores[is_new] = self.new.pairs(sources[is_new], targets[is_new], threads)
        return scores

    def among(self, rows: np.ndarray) -> "WithNewItems":
        return replace(self, touched=self.touched.among(rows), new=self.new.among(rows))


def described_items(relation: Relation) -> np.ndarray:
    """The rows of the items that have any feature."""
    graph, items = relation.graph, slice(relation.targets.start, relation.targets.stop)
    if graph.feature_matrix is None:
        return np.empty(0, np.int32)
    values = graph.feature_matrix[items]
    found = values.getnnz(axis=1) > 0 if is_sparse(values) else np.nan_to_num(values).any(axis=1)
    found |= (_categories(graph)[items] >= 0).any(axis=1)
    return (np.flatnonzero(found) + items.start).astype(np.int32)


def place_new_items(
    relation: Relation,
    degrees: np.ndarray,
    vectors: Reader,
    queries: Reader,
    scorer: Scorer,
    threads: int,
) -> NewItems | None:
    """`degrees` are by item. The items' `vectors`, the users' `queries` and the `scorer` are those
    of the model without new items."""
    described = described_items(relation)
    is_new = degrees[described - relation.targets.start] == 0
    new, touched = described[is_new], described[~is_new]
    if not len(new):
        return None
    random = np.random.default_rng(0)
    touched = np.sort(random.permutation(touched)[:_MOST_FITTED_ITEMS])
    predict = _fit_to_features(relation.graph, touched, vectors(touched), threads)
    if predict is None:
        log.warning(
            "The features do not foretell who takes an item, so the %s items that nobody has "
            "touched are not placed by them.",
            f"{len(new):,}",
        )
        return None
    placed = NewItems(
        new, np.concatenate([predict(new[at]) for at in runs_of_rows(range(len(new)))]), np.ones(1)
    )
    share = min(len(new) / len(relation.targets), _MOST_SHARE)
    log.info(
        "Features place %s new items, in about %.0f%% of the lists' places.",
        f"{len(new):,}",
        100 * share,
    )
    lists = WithNewItems.of(scorer, queries, placed, relation.targets)
    users = np.flatnonzero(
        relation.graph.outdegree()[relation.sources.start : relation.sources.stop]
    )
    users = np.sort(random.permutation(users)[:_USERS]) + relation.sources.start
    return placed._replace(scale=np.array([_scale(lists, relation, users, share, threads)]))


def _scale(
    lists: WithNewItems, relation: Relation, users: np.ndarray, share: float, threads: int
) -> float:
    """The factor at which the new items take that share of the places.

    Nothing tells how well they will sell. As average items they would never be listed, and so
    never be touched.
    """
    top = min(_PLACES, len(relation.targets))
    job = users, relation.targets, relation.seen(users), top, threads
    touched, new = lists.touched.best(*job), lists.new.best(*job)
    # A user's k-th best new item is listed once it beats the k-th last of the others.
    rivals = touched.scores[:, ::-1]
    can_pass = (
        (new.targets >= 0) & (new.scores > 0) & (touched.targets[:, ::-1] >= 0) & (rivals > 0)
    )
    factors = np.sort(rivals[can_pass] / new.scores[can_pass])
    if not len(factors):
        return 1.0
    return float(factors[min(int(share * top * len(users)), len(factors) - 1)])


def _fit_to_features(
    graph: Graph, rows: np.ndarray, vectors: np.ndarray, threads: int
) -> Reader | None:
    """Ridge regression of the vectors' directions. None if it does no better than their mean."""
    if len(rows) < 2:
        return None
    length = np.median(scale_to_unit(vectors))
    encode = _encoder(graph, rows)
    features, mean = encode(rows), vectors.mean(axis=0)
    centre = features.mean(axis=0)
    features -= centre
    vectors -= mean
    with serial_blas():
        energies, axes = np.linalg.eigh(gram(features, threads))
        energies, crossed = energies.clip(min=0), axes.T @ (features.T @ vectors)
        total, squares = float(np.square(vectors).sum()), np.square(crossed).sum(axis=1)

        def error(ridge: float) -> float:
            """Of items that were left out, by generalised cross-validation."""
            explained = squares @ ((energies + 2 * ridge) / (energies + ridge) ** 2)
            freedom = len(rows) - 1 - (energies / (energies + ridge)).sum()
            return float(max(total - explained, 0) / max(freedom, 0.5) ** 2)

        ridge = min(_RIDGES, key=error)
        if error(ridge) >= total / (len(rows) - 1) ** 2:
            return None
        weights = (axes @ (crossed / (energies + ridge)[:, None])).astype(np.float32)

    def predict(rows: np.ndarray) -> np.ndarray:
        with serial_blas():
            return np.asarray(length * ((encode(rows) - centre) @ weights + mean), np.float32)

    return predict


def _categories(graph: Graph) -> np.ndarray:
    """int32 [nodes, columns of text], with -1 for a blank."""
    columns = graph.feature_columns
    if columns is None:
        return np.empty((graph.num_nodes, 0), np.int32)
    return columns.codes[:, : sum(len(table.texts) for table in columns.tables)]


def _encoder(graph: Graph, fitted: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From rows to standardised numbers, and marks for the commonest categories and ranges."""
    matrix, categories = graph.feature_matrix, _categories(graph)
    assert matrix is not None
    own = matrix[fitted]
    uses = own.getnnz(axis=0) if is_sparse(own) else np.count_nonzero(np.nan_to_num(own), axis=0)
    chosen = np.argsort(-uses, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(uses))]
    numbers = np.ma.masked_invalid(dense(own[:, chosen]))
    means = numbers.mean(axis=0, dtype=np.float64).filled(0)
    # Many numbers are one description, and together count as much as a few categories do.
    scales = numbers.std(axis=0, dtype=np.float64).filled(0) * np.sqrt(max(1, len(chosen) / 4))
    binned = numbers.T if len(chosen) <= _MOST_BINNED_COLUMNS else ()
    bounds = [np.quantile(one.compressed(), np.arange(1, _BINS) / _BINS) for one in binned]

    def values_and_marks(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = dense(matrix[rows][:, chosen])
        ranges = [np.searchsorted(edges, values[:, k]) for k, edges in enumerate(bounds)]
        codes = np.column_stack([categories[rows], *ranges]).astype(np.int64)
        return values, np.arange(codes.shape[1]) << 32 | codes + 1

    marks, counts = np.unique(values_and_marks(fitted)[1], return_counts=True)
    marks = np.sort(marks[np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]])

    def encode(rows: np.ndarray) -> np.ndarray:
        values, found = values_and_marks(rows)
        encoded = np.zeros((len(rows), len(chosen) + len(marks)), np.float32)
        standard = (values - means) / np.where(scales > 0, scales, np.inf)
        encoded[:, : len(chosen)] = np.nan_to_num(standard).clip(-4, 4)
        lines, columns = np.nonzero(np.isin(found, marks))
        encoded[lines, len(chosen) + np.searchsorted(marks, found[lines, columns])] = 1
        return encoded

    return encode
