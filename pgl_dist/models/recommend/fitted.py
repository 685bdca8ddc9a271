"""A finished recommender, which also serves histories that it has not seen."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.recommend.histories import Events
from pgl_dist.models.recommend.model import Model, load_model
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.relation import Relation, within
from pgl_dist.ranking.scorers import Scorer
from pgl_dist.runs.fitted import FittedModel, NewSources

if TYPE_CHECKING:
    from pgl_dist.data.pairs import Rows
    from pgl_dist.runs.update_job import Change, UpdateJob

log = logging.getLogger(__name__)


class FittedRecommender(FittedModel):
    ranks_any_relation = False
    _loaded: Model | None = None

    def scorer(self, relation: Relation) -> Scorer:
        return self._model(relation).scorer()

    def new_sources(self, relation: Relation, history: Any, keys: Mapping[str, Any]) -> NewSources:
        from pgl_dist.data.pairs import read_rows  # slow to import, and other lists do without

        model = self._model(relation)
        if isinstance(history, Mapping):
            users, rows = from_texts(map(str, history)), _rows_of_mapping(history)
        else:
            types = relation.source_type, relation.target_type
            rows = read_rows(history, relation.graph.spec, keys, types, relation.label)
            users = rows.sources.unique()
        names = NodeIds(users)
        owners = names.rows_of(rows.sources).astype(np.int64)
        items = self.run.id_index.rows_of_typed(rows.targets, relation.target_type)
        known = self._known_items(rows, items, relation)
        times = None if rows.times is None else rows.times[known]
        weights = None if rows.weights is None else rows.weights[known]
        owners, items = owners[known], items[known]
        own, liked = rows.in_relation[known], rows.liked[known]

        sources = self.run.id_index.rows_of_typed(users, relation.source_type)
        returns = within(sources, relation.sources)
        histories = model.filter.interactions.given_histories(
            Events(owners, items - relation.targets.start, times, own, liked, weights),
            np.where(returns, sources - relation.sources.start, -1),
        )
        unlisted, had = own | ~liked, relation.seen(sources[returns])
        seen = RowSets.of_pairs(owners[unlisted], items[unlisted], len(users))
        seen = seen.with_more(np.flatnonzero(returns)[had.owners], had.rows)
        return NewSources(names, model.scorer(histories), seen, model.user_vectors(histories))

    def update(self, job: "UpdateJob") -> "Change":
        from pgl_dist.models.recommend.updating import update_recommender
        from pgl_dist.runs.graph_update import GraphUpdate

        update = GraphUpdate.of(self.run, job, takes_features=True)
        return update_recommender(update, self._model(self.own_relation(update.old)))

    def _known_items(self, rows: "Rows", items: np.ndarray, relation: Relation) -> np.ndarray:
        known = within(items, relation.targets)
        if known.all():
            return known
        example = rows.targets[int(np.argmin(known))]
        if not known.any():
            raise UserError(
                f"The run knows none of the history's items, such as '{example}'. Its own are "
                f"like '{self.run.ids[relation.targets[0]]}'. Give rows of `user, item`."
            )
        log.warning(
            "%s of the history's items are unknown to the run, such as '%s', and are ignored.",
            f"{(~known).sum():,}",
            example,
        )
        return known

    def _model(self, relation: Relation) -> Model:
        if self._loaded is None:
            self._loaded = load_model(self.run.file("model"), relation)
        return self._loaded


def _rows_of_mapping(history: Mapping[Any, Any]) -> "Rows":
    from pgl_dist.data.pairs import Rows

    if any(isinstance(items, str) or not np.iterable(items) for items in history.values()):
        raise UserError("A history is a list of ids, as in {'ann': ['item:1', 'item:5']}.")
    pairs = [(str(user), str(item)) for user, items in history.items() for item in items]
    users, items = from_texts(pair[0] for pair in pairs), from_texts(pair[1] for pair in pairs)
    every = np.ones(len(pairs), bool)
    return Rows(users, items, None, every, every)
