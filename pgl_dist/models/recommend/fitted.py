"""A finished recommender, which also serves users that it has not seen."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from pgl_dist.data.pairs import checked_keys, read_history, rows_of_typed
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts, to_numbers
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.recommend.model import Model, load_model
from pgl_dist.models.recommend.scorer import FilterScorer
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.relation import Relation, within
from pgl_dist.ranking.scorers import Scorer
from pgl_dist.runs.fitted import FittedModel, NewSources

log = logging.getLogger(__name__)


class FittedRecommender(FittedModel):
    ranks_any_relation = False
    _loaded: Model | None = None

    def scorer(self, relation: Relation) -> Scorer:
        return self._model(relation).scorer()

    def new_sources(self, relation: Relation, history: Any, keys: Mapping[str, Any]) -> NewSources:
        model = self._model(relation)
        types = relation.source_type, relation.target_type
        interactions, targets = model.filter.interactions, relation.targets
        if isinstance(history, Mapping):
            if any(isinstance(items, str) or not np.iterable(items) for items in history.values()):
                raise UserError("A history is a list of ids, as in {'ann': ['item:1', 'item:5']}.")
            lists = [list(items) for items in history.values()]
            users = from_texts(map(str, history))
            owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
            names = from_texts(str(item) for items in lists for item in items)
            times, own = np.arange(len(names)), np.ones(len(names), bool)
        else:
            listed, names, times, own = read_history(
                history, checked_keys(keys), types, relation.label, self.run.config
            )
            coded = listed.dictionary_encode()
            users, owners = coded.dictionary, to_numbers(coded.indices).astype(np.int64)
        rows = rows_of_typed(self.run.ids, names, relation.target_type)
        if not (known := within(rows, targets)).all():
            example = names[int(np.argmin(known))]
            if not known.any():
                raise UserError(
                    f"The run knows none of the history's items, such as '{example}'. Its own are "
                    f"like '{self.run.ids[targets[0]]}'. Give rows of `user, item`."
                )
            log.warning(
                "%s of the history's items are unknown to the run, such as '%s', and are ignored.",
                *(f"{(~known).sum():,}", example),
            )
        owners, rows, times, own = (column[known] for column in (owners, rows, times, own))
        histories = interactions.new_histories(owners, rows - targets.start, times, own, len(users))
        scorer = FilterScorer(model.filter, model.constants, histories, 0)
        seen = RowSets.of_pairs(owners[own], rows[own], len(users))
        return NewSources(NodeIds(users), scorer, seen, model.user_vectors(histories))

    def _model(self, relation: Relation) -> Model:
        if self._loaded is None:
            self._loaded = load_model(self.run.path / "model", relation)
        return self._loaded
