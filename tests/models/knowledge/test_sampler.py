from collections import Counter

import numpy as np
import pytest

from pgl_dist._native.knowledge import MOST_ANSWERS, Sampler
from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.learner import Course, Learner, count_queries
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.tables import Room
from pgl_dist.models.knowledge.triples import Triples, arc_heads
from tests.support.triples import random_triples

ENTITIES = 60
FACTS = random_triples(300, ENTITIES - 3, 3, weighted=True).facts(ENTITIES, 3)


def test_repeats_are_merged_and_their_weights_summed():
    columns = np.array([[1, 0, 1], [1, 0, 1], [2, 2, 2]], np.int32)
    merged = Triples.of_facts(Triples(*columns, np.array([1, 5, 2], np.float32)).facts(3, 2))
    assert [array.tolist() for array in vars(merged).values()] == [[0, 1], [0, 1], [2, 2], [5, 3]]


@pytest.mark.parametrize("ranks", [1, 3])
def test_ranks_lend_each_other_the_rows_of_every_arc(ranks):
    rank_rows = ENTITIES // ranks
    places = np.random.default_rng(0).permutation(ENTITIES).astype(np.int32)
    entity_at = np.argsort(places).reshape(ranks, rank_rows)
    samplers = [
        Sampler(FACTS, places, rank_rows, r, ranks, None, None, 1.0, 0.5) for r in range(ranks)
    ]
    assert len(samplers[0]) == count_queries(FACTS)
    queries = np.random.default_rng(1).permutation(len(samplers[0])).astype(np.int32)
    batches = [sampler.batch(queries, 5, 1.0, 7) for sampler in samplers]
    found = []
    for rank, batch in enumerate(batches):
        runs = [np.split(b.lent_rows, np.cumsum(b.lent_counts)) for b in batches]
        lent = [own[first + rank] for first in (0, ranks) for own in runs]
        assert list(map(len, lent)) == batch.borrowed_counts and sum(map(len, lent[:ranks])) == 5
        assert np.array_equal(batch.changed_rows[batch.lent_slots], batch.lent_rows)
        by_slot = np.concatenate([entity_at[at % ranks][rows] for at, rows in enumerate(lent)])
        by_degree = np.argsort(np.diff(FACTS.offsets)[by_slot[:5]], kind="stable")
        assert (np.diff(batch.log_chances[by_degree]) >= 0).all()
        for use in np.flatnonzero(batch.answers >= 0):
            query = use // MOST_ANSWERS
            relation = batch.relation_rows[batch.relations[query]]
            ends = by_slot[batch.heads[query]], by_slot[batch.answers[use]]
            found.append((ends[0], relation, ends[1], batch.weights[use]))
    arcs = zip(arc_heads(FACTS), FACTS.relations, FACTS.ends, FACTS.weights, strict=True)
    assert sorted(found) == list(arcs)


def test_the_pool_counts_each_entity_once_on_average():
    sampler = Sampler(
        FACTS, np.arange(ENTITIES, dtype=np.int32), ENTITIES, 0, 1, None, None, 1.0, 0.5
    )
    counts, draws = np.zeros(ENTITIES), 4000
    for key in range(draws):
        batch = sampler.batch(np.empty(0, np.int32), 20, 1.0, key)
        counts[batch.lent_rows] += np.exp(-batch.log_chances)
    np.testing.assert_allclose(counts / draws, np.diff(FACTS.offsets) > 0, atol=0.12)


def test_turns_train_each_arc_once_an_epoch_on_average(tmp_path):
    """Half of the triples lie within a chunk of rows, which no deal ever parts."""
    entities = 40_000
    heads = np.arange(0, entities, 2, dtype=np.int32)
    tails = np.concatenate([heads + 1, np.random.default_rng(0).permutation(heads)])
    kinds = np.repeat(np.arange(2, dtype=np.int32), len(heads))
    facts = Triples(np.tile(heads, 2), kinds, tails).facts(entities, 2)
    course = Course(MODELS["complex"], 2, 0.0, 4, steps_per_epoch=18, seed=0)
    learner, counts = Learner(facts, course, Group("cpu"), 1, room=Room(3, tmp_path)), Counter()
    learner._step.train = lambda batch, _: counts.update(batch.relation_rows[batch.relations] // 2)
    learner.train(range(18), lambda _: 0.1)
    assert counts[0] == 2 * len(heads)
    assert counts[1] == pytest.approx(2 * len(heads), rel=0.05)
