"""Scores a model on held-out triples."""

import logging
from typing import Any

import numpy as np

from pgl_dist._native.knowledge import Facts
from pgl_dist.data.triples.named import NamedTriples
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.seen import Seen
from pgl_dist.models.knowledge.dataset import number_triples
from pgl_dist.models.knowledge.model import WITH_RULES, WITHOUT_RULES, Model
from pgl_dist.models.knowledge.triples import KnowledgeGraph, Triples
from pgl_dist.sampling.keys import generator

log = logging.getLogger(__name__)

PROTOCOL = (
    "Each test triple's tail and head are ranked among all entities, without the other answers "
    "that any part has. Ties share their mean rank, and entities unseen in training are kept."
)
_HITS = (1, 3, 10)
_MOST_CANDIDATES = 50_000


class Validation:
    """A quick score for choosing between models: the MRR of some triples, among some entities."""

    def __init__(self, valid: Triples, known: Facts, most_triples: int, seed: int) -> None:
        """`known` has the training and the validation triples."""
        random = generator(seed, "validation")
        self._arcs, self._known = valid.sample(most_triples, random).arcs(), known
        count = min(known.num_entities, _MOST_CANDIDATES)
        chosen = random.choice(known.num_entities, count, replace=False)
        self._candidates = np.sort(chosen).astype(np.int32)

    def __len__(self) -> int:
        return len(self._arcs)

    def mrr(self, model: Model, group: Group) -> float:
        ranks = model.ranks(self._arcs, self._known, group, candidates=self._candidates)
        return float(np.mean(1 / ranks))


def rank_metrics(ranks: np.ndarray) -> dict[str, float]:
    hits = {f"hits@{top}": np.mean(ranks <= top) for top in _HITS}
    metrics = {"filtered_mrr": np.mean(1 / ranks), **hits}
    return {name: round(float(value), 4) for name, value in metrics.items()}


def score_test(
    model: Model, data: KnowledgeGraph, group: Group
) -> tuple[dict[str, float], list[dict[str, Any]]]:
    """The run's metrics, and a row of them for each relation that has test triples."""
    known, test = data.facts_of(data.train, data.valid, data.test), data.test
    plain, ranks = model.ranks(test.arcs(), known, group, (WITHOUT_RULES, WITH_RULES)).T
    metrics = rank_metrics(ranks) | {"vectors_mrr": rank_metrics(plain)["filtered_mrr"]}
    by_end = ranks.reshape(2, len(test))
    order = np.argsort(test.relations, kind="stable")
    relations, starts = np.unique(test.relations[order], return_index=True)
    rows = []
    for relation, own in zip(relations.tolist(), np.split(order, starts[1:]), strict=True):
        tail_mrr, head_mrr = np.mean(1 / by_end[:, own], axis=1).round(4).tolist()
        row = {"relation": data.relations[relation], "triples": len(own)}
        row |= rank_metrics(by_end[:, own]) | {"head_mrr": head_mrr, "tail_mrr": tail_mrr}
        rows.append(row)
    return metrics, rows


def score_later(
    model: Model, data: KnowledgeGraph, named: NamedTriples, seen: Seen
) -> dict[str, float]:
    """On triples that came after the run. `seen` is by the runs that it was built on.

    One with a name that the run lacks counts with the middle rank, as chance would give it.
    """
    entities, relations, (given,) = number_triples([named], data)
    given = Triples.of_facts(given.without_zeros().facts(len(entities), len(relations)))
    numbers = data.entities.rows_of(entities.values), data.relations.rows_of(relations.values)
    triples = given.renumbered(*numbers).without_strangers()
    strangers = len(given) - len(triples)
    known = data.facts_of(data.train, data.valid, data.test, triples)
    is_spent = triples.are_in(data.facts_of(data.train, data.valid))
    were_edges = seen.edges(data.entities, np.column_stack([triples.heads, triples.tails]))
    is_spent |= were_edges & ~triples.are_in(data.facts_of(data.test))
    if is_spent.all() and not strangers:
        raise UserError(f"{named.where}: the run has learned from all of these. Give new triples.")
    if spent := int(is_spent.sum()):
        log.warning("The run has learned from %s of the triples, which are not scored.", spent)
    if strangers:
        log.warning("%s of the triples have a name that the run lacks.", strangers)
    ranks = model.ranks(triples.take(~is_spent).arcs(), known, Group("cpu"))
    return rank_metrics(np.append(ranks, np.full(2 * strangers, (len(data.entities) + 1) / 2)))
