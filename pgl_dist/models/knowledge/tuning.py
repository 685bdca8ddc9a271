"""Chooses the penalty and the rate by short runs of a narrow model. No test triple takes part."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.graph.id_hashes import id_hashes
from pgl_dist.models.knowledge.dataset import draw_parts
from pgl_dist.models.knowledge.evaluation import Validation
from pgl_dist.models.knowledge.learner import Course, Learner, count_queries
from pgl_dist.models.knowledge.model import Model
from pgl_dist.models.knowledge.rules import Rules
from pgl_dist.models.knowledge.scoring import Scoring
from pgl_dist.models.knowledge.triples import KnowledgeGraph, Triples
from pgl_dist.progress import phase
from pgl_dist.sampling.keys import stream_key
from pgl_dist.sampling.steps import count_steps

log = logging.getLogger(__name__)

_PENALTIES = (0.0006, 0.0015, 0.004, 0.01, 0.025, 0.06, 0.15)  # each about 2.5 times the last
_RATES = (0.06, 0.125, 0.25, 0.5, 1.0)
_FIRST_PENALTIES, _FIRST_RATES = _PENALTIES[2:6], _RATES[2:]
_USUAL_PENALTY, _USUAL_RATE = 0.01, 0.5  # of a short run
_LONG_RUN_RATE = 0.6  # as a share of a short run's
_POOL, _BATCH = 256, 256
_QUERIES_A_RUN, _FEWEST_EPOCHS, _MOST_EPOCHS = 500_000, 3, 20
# Scores of a narrow model vary more from run to run, which few validation triples cannot even out.
_WIDTH, _SMALL_GRAPH_WIDTH, _SMALL_GRAPH_QUERIES = 128, 256, 40_000
_MOST_TRIPLES = 400_000  # of a larger graph, the part between its best linked entities
# Of a short run, which keeps its table in memory. So many entities are allowed in any case.
_BYTES_AN_ENTITY, _FEWEST_ENTITIES = 8 * _WIDTH + 200, 40_000
_MOST_VALID, _FEWEST_VALID = 3000, 20


class Setting(NamedTuple):
    penalty: float
    rate: float


def tune(
    data: KnowledgeGraph,
    scoring: Scoring,
    penalty: float | None,
    rate: float | None,
    seed: int,
    group: Group,
    threads: int,
    spare_bytes: int,
) -> Setting:
    """Keeps the `penalty` or the `rate` that is given. Ranks and threads share the runs out."""
    most_entities = max(_FEWEST_ENTITIES, spare_bytes // _BYTES_AN_ENTITY)
    graph = _small_graph(data, most_entities, seed)
    trials = _Trials(*graph, scoring, seed, group, threads, most_entities)
    short_rate = _USUAL_RATE if rate is None else rate / _LONG_RUN_RATE
    if not trials.can_tell:
        log.info("There are too few triples to tune on, so the usual penalty and rate are taken.")
        penalty = _USUAL_PENALTY if penalty is None else penalty
        return Setting(penalty, rate or _LONG_RUN_RATE * _USUAL_RATE)
    with phase("Tuning the penalty and the rate"):
        if penalty is not None:
            tried_penalty = penalty
        else:
            tried_penalty, penalty = _climb(
                _PENALTIES, _FIRST_PENALTIES, lambda value: Setting(value, short_rate), trials
            )
        if rate is None:
            _, peak = _climb(_RATES, _FIRST_RATES, partial(Setting, tried_penalty), trials)
            rate = _rounded(_LONG_RUN_RATE * peak)
    log.info("Short runs on held-out triples chose penalty=%g learning_rate=%g.", penalty, rate)
    return Setting(penalty, rate)


def _climb(
    values: Sequence[float],
    first: Sequence[float],
    setting_of: Callable[[float], Setting],
    trials: "_Trials",
) -> tuple[float, float]:
    """Tries the `first` of the values, and then further ones while the best is at an edge.

    Returns the best, and the top of the parabola through it and its neighbours. That is drawn
    over the values' roots, since by their logs the score falls more steeply than it rises.
    """
    begin = values.index(first[0])
    end = begin + len(first)
    while True:
        scores = trials.scores([setting_of(value) for value in values[begin:end]])
        best = begin + int(np.argmax(scores))
        if begin < best < end - 1:
            roots = np.sqrt(values[best - 1 : best + 2])
            square, slope, _ = np.polyfit(roots, scores[best - begin - 1 : best - begin + 2], 2)
            return values[best], _rounded(float(slope / (2 * square)) ** 2)
        if best in (0, len(values) - 1):
            return values[best], values[best]
        begin, end = min(begin, best - 1), max(end, best + 2)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _small_graph(
    data: KnowledgeGraph, most_entities: int, seed: int
) -> tuple[Triples, Triples, int, int]:
    """Training and validation triples, and the numbers of their entities and relations."""
    train, valid, relations = data.train, data.valid, len(data.relations)
    fits = len(data.entities) <= most_entities
    if fits and len(train) <= _MOST_TRIPLES and len(valid) >= _FEWEST_VALID:
        return train, valid, len(data.entities), relations
    degrees = np.diff(data.facts.offsets)
    # Entities of one degree are kept or left in their order, and so with all their triples.
    standing = np.argsort(np.argsort(-degrees, kind="stable")).astype(np.int32)
    lower_ends = np.maximum(standing[train.heads], standing[train.tails])
    best_linked = np.argsort(lower_ends, kind="stable")[:_MOST_TRIPLES]
    if len(np.union1d(train.heads[best_linked], train.tails[best_linked])) > most_entities:
        best_linked = best_linked[: most_entities // 2]
    train = train.take(np.sort(best_linked))
    kept = np.union1d(train.heads, train.tails)
    numbers = np.zeros(len(data.entities), np.int32)
    numbers[kept] = np.arange(len(kept))
    train = train.renumbered(numbers, np.arange(relations, dtype=np.int32))
    shares = [min(0.1, _MOST_VALID / len(train)), 0.0]
    hashes = id_hashes(data.entities.take(kept))
    train, valid, _ = draw_parts(train, hashes, shares, stream_key(seed, "tuning"))
    return train, valid, len(kept), relations


class _Trials:
    def __init__(
        self,
        train: Triples,
        valid: Triples,
        entities: int,
        relations: int,
        scoring: Scoring,
        seed: int,
        group: Group,
        threads: int,
        most_entities: int,
    ) -> None:
        """The runs that a rank takes at once have `most_entities` between them."""
        self._at_once = int(np.clip(most_entities // entities, 1, threads))
        self._scoring, self._seed, self._group, self._threads = scoring, seed, group, threads
        self.can_tell = len(valid) >= _FEWEST_VALID
        self._facts = train.facts(entities, relations)
        known = Triples.joined([train, valid]).facts(entities, relations)
        self._validation = Validation(valid, known, _MOST_VALID, seed)
        queries = count_queries(self._facts)
        self._steps_per_epoch = count_steps(queries, small_batch(queries, _BATCH))
        epochs = np.clip(round(_QUERIES_A_RUN / queries), _FEWEST_EPOCHS, _MOST_EPOCHS)
        self._steps = int(epochs) * self._steps_per_epoch
        self._width = _SMALL_GRAPH_WIDTH if queries < _SMALL_GRAPH_QUERIES else _WIDTH
        self._scores: dict[Setting, float] = {}

    def scores(self, settings: list[Setting]) -> list[float]:
        group = self._group
        untried = [setting for setting in settings if setting not in self._scores]
        own = untried[group.rank :: group.size]
        at_once = int(np.clip(len(own), 1, self._at_once))
        score = partial(self._score, threads=self._threads // at_once)
        with ThreadPoolExecutor(at_once) as pool:
            by_rank = group.gather_json(list(pool.map(score, own)))
        for rank, scores in enumerate(by_rank):
            self._scores.update(zip(untried[rank :: group.size], scores, strict=True))
        log.debug("Short runs: %s", self._scores)
        return [self._scores[setting] for setting in settings]

    def _score(self, setting: Setting, threads: int) -> float:
        facts, alone, steps = self._facts, Group("cpu"), self._steps
        course = Course(
            self._scoring, self._width, setting.penalty, _POOL, self._steps_per_epoch, self._seed
        )
        learner = Learner(facts, course, alone, threads)
        learner.train(range(steps), lambda step: setting.rate * (1 - step / steps))
        vectors = learner.tables.entity_vectors(), learner.tables.relation_vectors()
        model = Model(self._scoring, *vectors, facts, Rules.none(facts), threads)
        return self._validation.mrr(model, alone)


def small_batch(queries: int, usual: int) -> int:
    """A step moves a value only so far, so an epoch of a small graph still takes several."""
    return int(np.clip(queries // 16, 1, usual))
