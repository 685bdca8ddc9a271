"""An update weighs its arcs so that it favours nothing new."""

import numpy as np
import pytest

import pgl_dist
from pgl_dist._native.knowledge import Sampler
from pgl_dist.models.knowledge import replay
from pgl_dist.models.knowledge.replay import Replay
from pgl_dist.models.knowledge.rules import Rules
from pgl_dist.models.knowledge.triples import Triples, arc_heads
from pgl_dist.models.knowledge.warm_start import stored_knowledge
from pgl_dist.runs.contents import RULES
from pgl_dist.storage.tensor_file import TensorFile
from tests.support.triples import named_part, random_triples, town_triples, train

ENTITIES = 100
OLD = random_triples(2000, ENTITIES - 1, 3)
NEW = Triples(*np.array([[99, 5, 7], [0, 1, 2], [4, 99, 8]], np.int32))
FACTS = Triples.joined([OLD, NEW]).facts(ENTITIES, 3)


@pytest.fixture(autouse=True)
def few_replays(monkeypatch):
    monkeypatch.setattr(replay, "_FEWEST_REPLAYED", 400)


def test_new_and_old_arcs_weigh_the_same_over_many_epochs():
    plan = Replay.of(FACTS, NEW.facts(ENTITIES, 3), 0)
    weights = np.array([plan.weights(epoch) for epoch in range(4000)])
    assert plan.fresh_entities.tolist() == [99] and (weights > 0).all(axis=0).sum() == 6
    assert (weights > 0).mean() < 0.2
    np.testing.assert_allclose(weights.mean(axis=0), plan.fresh_weight, rtol=0.2)


def test_the_sampler_gives_each_arc_its_weight():
    weights = Replay.of(FACTS, NEW.facts(ENTITIES, 3), 0).weights(0)
    taken, places = weights > 0, np.arange(ENTITIES, dtype=np.int32)
    sampler = Sampler(FACTS, places, ENTITIES, 0, 1, taken, weights, 1.0, 0.5)
    batch = sampler.batch(np.arange(len(sampler), dtype=np.int32), 10, 1.0, 0)
    used = batch.answers >= 0
    assert np.array_equal(batch.lent_rows[batch.answers[used]], FACTS.ends[taken])
    assert np.array_equal(batch.weights[used], weights[taken])
    degrees = np.bincount(arc_heads(FACTS)[taken], minlength=ENTITIES)[batch.lent_rows[:10]]
    assert (np.diff(batch.log_chances[np.argsort(degrees)]) >= 0).all()


@pytest.mark.slow
def test_new_entities_do_not_crowd_the_lists():
    rows = town_triples(people=1200, towns=12)
    late = {f"person{number}" for number in range(0, 1200, 49)}
    new = [row for row in rows if late.intersection(row)]
    old = train([row for row in rows if not late.intersection(row)], rules=False)
    updated = old.update(new, "updated")
    queries = [(name, "knows", None) for name in old.ids if name.startswith("person")]
    listed = [row[4] in late for row in updated.complete(queries, top=5)]
    assert 0.005 < np.mean(listed) < 0.06  # they are 2% of the people

    # Otherwise the next update's first step would throw their rows far off.
    sums = TensorFile(updated.file("model") / "entity_embedding_part0.squares").read().mean(axis=1)
    assert np.median(sums[updated.ids.rows_of(sorted(late))]) > np.median(sums) / 3


def test_rules_outlive_the_validation_triples_and_a_full_run_draws_new_ones():
    old = train(town_triples(), epoch=1)
    held_out = sorted(named_part(stored_knowledge(old), "valid"))
    updated = old.update([*held_out, ("person0", "adores", "town1")], "updated")
    assert not len(stored_knowledge(updated).valid)
    before, after = (Rules.read(run.file(RULES)) for run in (old, updated))
    assert len(after.paths) and before.factors.any()
    assert after.factors[2:].tolist() == before.factors.tolist()  # "adores" is numbered first
    assert after.shifts.tolist() == [0, 0, *before.shifts]

    again = pgl_dist.train("updated/config.yaml", output="again")
    assert named_part(stored_knowledge(again), "valid") >= set(held_out)
