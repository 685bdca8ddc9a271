"""A tuned filter, the vectors that stand in for it, and their tensors in a run's model/ folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.models.recommend.filter import Constants, Filter, Reach, Scaling
from pgl_dist.models.recommend.histories import Histories, Interactions
from pgl_dist.models.recommend.new_items import NewItems, WithNewItems, place_new_items
from pgl_dist.models.recommend.scorer import FilterScorer, TunedFilter
from pgl_dist.ranking.relation import Relation, within
from pgl_dist.ranking.scorers import Scorer
from pgl_dist.spectral.dense import serial_blas
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.storage.versions import NewerFormat

# A model with no trend, no new items and no turn is stored in the plain format, which lacks them.
MODEL_FORMAT, _PLAIN_FORMAT = 3, 2


@dataclass(frozen=True, eq=False)
class Model:
    filter: Filter
    constants: Constants  # of the lists
    vector_constants: Constants  # of the vectors, which have bands alone
    new_items: NewItems | None = None
    turn: np.ndarray | None = None  # float32 [rank, rank]: a rotation of all the vectors

    @cached_property
    def tuned(self) -> TunedFilter:
        return TunedFilter(self.filter, self.constants)

    def scorer(self, histories: Histories | None = None) -> Scorer:
        """For the users of the graph, or for those of `histories`, who are numbered from 0."""
        scorer = FilterScorer.of(self.tuned)
        if histories is not None:
            scorer = FilterScorer(self.tuned, histories.take)
        if self.new_items is None:
            return scorer
        targets = self.filter.interactions.relation.targets
        return WithNewItems.of(scorer, self._queries(scorer), self.new_items, targets)

    def with_new_items(self, threads: int) -> "Model":
        """Places the items that have features and no edges, if there are any."""
        interactions, scorer = self.filter.interactions, FilterScorer.of(self.tuned)
        relation, degrees = interactions.relation, interactions.item_degrees
        new = place_new_items(
            relation, degrees, self.vectors, self._queries(scorer), scorer, threads
        )
        return self if new is None else replace(self, new_items=new)

    def turned_onto(self, old: "Model", crossed: np.ndarray) -> "Model":
        """With the vectors as near to those of `old` as a rotation brings them (Procrustes).

        `crossed` is this basis, transposed, times the old one. Singular vectors of nearly equal
        values turn freely between two fits, and the vectors would turn with them.
        """
        crossed = old._turned(self._balance[:, None] * crossed * old._balance)
        with serial_blas():
            left, _, right = np.linalg.svd(crossed.astype(np.float64))
            return replace(self, turn=(left @ right).astype(np.float32))

    def user_vectors(self, histories: Histories) -> np.ndarray:
        return self._turned(self.filter.tastes(histories, self.vector_constants) / self._balance)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """By row of the graph. A node on both sides gets its item vector, and on neither zeros."""
        interactions, basis = self.filter.interactions, self.filter.basis
        sources, targets = interactions.relation.sources, interactions.relation.targets
        vectors, is_item = np.zeros((len(rows), basis.shape[1]), np.float32), within(rows, targets)
        is_user, items = within(rows, sources) & ~is_item, rows[is_item] - targets.start
        vectors[is_item] = self._turned(
            basis[items] * self._item_scales[items, None] * self._balance
        )
        if (new := self.new_items) is not None:
            is_new = np.isin(rows, new.rows)
            vectors[is_new] = new.vectors[np.searchsorted(new.rows, rows[is_new])]
        users = rows[is_user] - sources.start
        vectors[is_user] = self.user_vectors(interactions.histories(users))
        return vectors

    def tensors(self) -> dict[str, np.ndarray]:
        filter = self.filter
        tensors = {
            "format": np.array([_PLAIN_FORMAT]),
            "basis": filter.basis,
            "reach": np.array(filter.reach),
            "scaling": np.array([*filter.scaling, filter.strongest]),
            **{f"lists_{k}": values for k, values in self.constants._asdict().items()},
            **{f"vectors_{k}": values for k, values in self.vector_constants._asdict().items()},
        }
        if filter.trend is None and self.new_items is None and self.turn is None:
            return tensors
        new = self.new_items
        tensors["format"] = np.array([MODEL_FORMAT])
        extras = [filter.trend_power, new is not None, self.turn is not None]
        tensors["extras"] = np.array(extras, np.float64)
        if self.turn is not None:
            tensors["turn"] = self.turn
        if filter.trend is not None:
            tensors["trend"] = filter.trend
        if new is not None:
            tensors |= {f"new_{name}": values for name, values in new._asdict().items()}
        return tensors

    @classmethod
    def of_tensors(cls, read: Callable[[str], np.ndarray], interactions: Interactions) -> "Model":
        if (stored := int(read("format")[0])) > MODEL_FORMAT:
            raise NewerFormat(
                f"The recommender's model has format {stored}, and this release reads up to "
                f"{MODEL_FORMAT}. Upgrade pgl-dist."
            )
        *powers, strongest = read("scaling").tolist()
        lists, vectors = (
            Constants(*(read(f"{use}_{name}") for name in Constants._fields))
            for use in ("lists", "vectors")
        )
        reach = Reach(*read("reach").tolist())
        filter = Filter(interactions, Scaling(*powers), read("basis"), strongest, reach)
        power, has_new, has_turn = (0, 0, 0) if stored == _PLAIN_FORMAT else read("extras").tolist()
        if power:
            filter = replace(filter, trend_power=power, trend=read("trend"))
        new = NewItems(*(read(f"new_{name}") for name in NewItems._fields)) if has_new else None
        return cls(filter, lists, vectors, new, read("turn") if has_turn else None)

    def _turned(self, vectors: np.ndarray) -> np.ndarray:
        if self.turn is None:
            return vectors
        with serial_blas():
            return np.asarray(vectors @ self.turn)

    def _queries(self, scorer: FilterScorer) -> Callable[[np.ndarray], np.ndarray]:
        return lambda sources: self.user_vectors(scorer.histories_of(sources))

    @cached_property
    def _item_scales(self) -> np.ndarray:
        return self.filter.degree_factors(self.vector_constants.degree_powers[1])

    @cached_property
    def _balance(self) -> np.ndarray:
        """Items take the root of each direction's gain, so that their cosines weigh it too."""
        gains = np.abs((self.vector_constants.bands @ self.filter.band_shapes).sum(axis=0))
        return np.sqrt((gains / (gains.max() or 1)).clip(min=1e-3)).astype(np.float32)


def load_model(folder: Path, relation: Relation) -> Model:
    interactions = Interactions(relation)

    def read(name: str) -> np.ndarray:
        return TensorFile(folder / name).read()

    if not (folder / "format").exists():
        # The upgrade step knows every family, so it lies above this module.
        read = resolve_name("pgl_dist.upgrade.recommender:todays_reader")(folder)
    model = Model.of_tensors(read, interactions)
    stored = len(model.filter.basis), len(model.constants.neighbors)
    if stored != (interactions.num_items, len(interactions.views)):
        raise UserError(f"{folder} does not fit the run's links/ folder. Restore both from a copy.")
    return model
