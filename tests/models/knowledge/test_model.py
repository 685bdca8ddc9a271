"""Ranks, lists and scores, beside a whole matrix of the twin's scores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import rankdata

from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.model import Model
from pgl_dist.models.knowledge.rules import FACTORS, SHIFTS, Rules
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.triples import Triples
from pgl_dist.storage import chunks
from pgl_dist.tables.joined import join_blocks
from tests.support.simd import SIMD_PATHS
from tests.support.triples import random_triples, twin_scores

ENTITIES, ALONE = 600, Group("cpu")
WHOLE = random_triples(2600, 150, 2)
TRAIN, TEST = WHOLE.take(slice(150, None)), WHOLE.take(slice(150))
FACTS, KNOWN = TRAIN.facts(ENTITIES, 2), WHOLE.facts(ENTITIES, 2)
ARCS = TEST.take(~TEST.are_in(FACTS)).arcs()


def model_and_scores(name):
    """Its vectors are few and whole numbers, so that many scores tie exactly."""
    random = np.random.default_rng(0)
    entities = random.integers(-2, 3, (40, 6))[random.integers(40, size=ENTITIES)].astype("f4")
    relations = random.integers(1, 4, (4, 6)).astype("f4")
    shifts = np.array([-2, 0, 1, 0.5], "f4")
    rules = replace(Rules.counted(FACTS, 0, ALONE, 1), shifts=shifts)
    model = Model(MODELS[name], join_blocks([entities], ENTITIES), relations, FACTS, rules, 2)
    asked = entities[ARCS.heads, None], relations[ARCS.relations, None]
    plain = twin_scores(name, *asked, entities).astype(np.float64)
    proposed, values = rules.bonuses(FACTS, ARCS.heads, ARCS.relations, 1)
    assert len(values) > 1000
    bonuses = np.zeros_like(plain)
    bonuses[proposed.owners, proposed.rows] = values
    is_taken = np.zeros((4, ENTITIES))
    is_taken[FACTS.relations, FACTS.ends] = 1
    return model, plain, (shifts[:, None] * is_taken)[ARCS.relations], bonuses


def mask_of(facts):
    offsets, answers = facts.answers(ARCS.heads, ARCS.relations)
    mask = np.zeros((len(ARCS), ENTITIES), bool)
    mask[np.repeat(np.arange(len(ARCS)), np.diff(offsets)), answers] = True
    return mask


def twin_ranks(scores, candidates=slice(None)):
    own = scores[np.arange(len(ARCS)), ARCS.tails]
    rivals = np.where(mask_of(KNOWN), -np.inf, scores)[:, candidates]
    return rankdata(-np.column_stack([own, rivals]), method="average", axis=1)[:, 0]


@pytest.mark.parametrize("simd", SIMD_PATHS)
@pytest.mark.parametrize("name", ["complex", "distmult", "transe"])
def test_ranks_are_filtered_and_ties_share_their_mean(name, simd, monkeypatch):
    monkeypatch.setenv("PGL_DIST_SIMD", simd)
    model, plain, shifts, bonuses = model_and_scores(name)
    ranks = model.ranks(ARCS, KNOWN, ALONE, [(0, 0), (3, 2), (1, 0), (2, 0)])
    assert np.array_equal(ranks[:, 0], twin_ranks(plain)) and (ranks % 1).any()
    boosted = (plain + 3 * shifts).astype("f4") + 2 * bonuses.astype("f4")
    for column, scores in enumerate([boosted, plain + shifts, plain + 2 * shifts], 1):
        assert np.array_equal(ranks[:, column], twin_ranks(scores))


def test_blocks_and_sampled_candidates_rank_alike(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 8192)
    model, plain, shifts, _ = model_and_scores("complex")
    candidates = np.arange(1, ENTITIES, 3, dtype=np.int32)
    ranks = model.ranks(ARCS, KNOWN, ALONE, [(1, 0)], candidates)
    assert np.array_equal(ranks[:, 0], twin_ranks(plain + shifts, candidates))


def test_a_diverged_model_ranks_its_answers_last():
    model, *_ = model_and_scores("complex")
    model.relations[:] = np.nan
    assert model.ranks(ARCS, KNOWN, ALONE).min() > ENTITIES / 2


@pytest.mark.parametrize("name", MODELS)
def test_lists_and_scores_are_the_twins_with_the_rules(name, monkeypatch):
    monkeypatch.setattr("pgl_dist.models.knowledge.model._RELATIONS_AT_ONCE", 3)
    model, plain, shifts, bonuses = model_and_scores(name)
    scores, lines = plain + shifts + bonuses, np.arange(len(ARCS))
    np.testing.assert_allclose(model.scores(ARCS), scores[lines, ARCS.tails], atol=1e-4)
    scores[mask_of(FACTS)] = -np.inf
    lists = model.best(ARCS.heads, ARCS.relations, 7)
    np.testing.assert_allclose(lists.scores, -np.sort(-scores)[:, :7], atol=1e-4)
    np.testing.assert_allclose(lists.scores, scores[lines[:, None], lists.targets], atol=1e-4)
    assert all(len(set(row)) == 7 for row in lists.targets.tolist())


def test_a_rule_is_counted_and_proposes_the_missing_answer():
    """Person p lives in the town 100 + p, which lies in the land 200 + p. Most are citizens."""
    people = np.arange(40, dtype=np.int32)
    heads = np.concatenate([people, 100 + people, people[:35]])
    tails = np.concatenate([100 + people, 200 + people, 200 + people[:30], 250 + people[:5]])
    kinds = np.repeat(np.arange(3, dtype=np.int32), [40, 40, 35])
    facts = Triples(heads, kinds, tails).facts(260, 3)
    rules = Rules.counted(facts, 0, ALONE, 2)
    [place] = np.flatnonzero(rules.paths[:, 0] == 4)
    assert rules.paths[place].tolist() == [4, 0, 2, -1]
    mean = 30 / (35 + 5)
    assert rules.confidences[place, 0] == pytest.approx((30 + 5 * mean) / (35 + 5))
    proposed, _ = rules.bonuses(facts, people[[0, 39]], np.array([4, 4], np.int32), 1)
    assert (proposed.offsets.tolist(), proposed.rows.tolist()) == ([0, 0, 1], [239])


def test_no_path_passes_through_the_triple_that_it_predicts():
    """In a forest, nothing but a triple itself joins its two ends."""
    children = np.arange(1, 400, dtype=np.int32)
    facts = Triples(children, children % 2, children // 4).facts(400, 2)
    assert not len(Rules.counted(facts, 0, ALONE, 1).paths)


def test_rules_stay_only_for_relations_that_gain():
    rules = Rules.counted(FACTS, 0, ALONE, 1)
    relations = np.repeat([0, 1], 200)
    ranks = np.full((400, len(SHIFTS), len(FACTORS)), 4.0)
    ranks[:200, :, 3], ranks[200:, :, 1:] = 2, 9
    ranks[:200, 5] /= 2
    ranks[200:, 1:] *= 2
    kept = rules.weighed(relations, ranks)
    assert kept.factors[:2].tolist() == [FACTORS[3], 0] and kept.shifts[:2].tolist() == [-2, 0]
    assert 0 in kept.paths[:, 0] and 1 in rules.paths[:, 0] and 1 not in kept.paths[:, 0]
