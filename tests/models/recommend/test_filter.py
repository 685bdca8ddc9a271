"""The filter's kernels, each beside a plain NumPy twin."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from threadpoolctl import threadpool_info, threadpool_limits

from pgl_dist._native.ranking import Neighborhoods, smooth_ndcg
from pgl_dist.devices.host import default_threads, simd_paths
from pgl_dist.models.recommend.filter import HOP_TERMS, Constants, Filter, Reach, Scaling
from pgl_dist.models.recommend.histories import Interactions
from pgl_dist.models.recommend.scorer import FilterScorer, TunedFilter
from pgl_dist.models.recommend.smooth_ndcg import Shortlists, SmoothNdcg, fit_constants
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.relation import choose_relation
from pgl_dist.spectral.sparse import SparseMatrix
from pgl_dist.spectral.svd import truncated_svd
from tests.support.graphs import graph_of
from tests.support.logs import log_graph, plain_list, taste_log

ANY = 10**6


def random_constants(random, views, bands):
    shapes = ((views, HOP_TERMS), (views, bands), 1, 2)
    return Constants(*(random.uniform(-0.5, 1, shape) for shape in shapes))


def filter_of(graph, random):
    return Filter.fit(Interactions(choose_relation(graph, {})), Scaling(0.5, 0.25, 2), 8, random, 1)


def plain_neighbors(matrix, views, reach):
    """Each user's nearness to a history [views, items], or NaN if it is no neighbour."""
    sizes, nearness = (matrix > 0).sum(axis=1), np.full(len(matrix), np.nan)
    pull = (views / np.linalg.norm(views, axis=1, keepdims=True)).sum(axis=0)
    leads = known = pull > 0
    for ring in range(3):
        near, chosen = matrix @ (pull * leads) * (1 - 1 / sizes), ~np.isnan(nearness)
        met = np.flatnonzero(matrix[:, leads].any(axis=1) & ~chosen)
        new = []
        for user in plain_list(near, met, reach.users - chosen.sum()):
            if sizes[chosen].sum() + sizes[new].sum() + sizes[user] <= reach.edges:
                new.append(user)
        if ring == 0:
            rest = near[new[1:]]
            near = (near * rest.sum() / (rest @ rest)).clip(max=8) if rest.any() else 0 * near
        nearness[new] = near[new]
        if sizes[~np.isnan(nearness)].sum() > reach.edges // 2:
            break
        pull, reached = near[new] @ matrix[new], matrix[new].any(axis=0)
        leads, known = reached & ~known, known | reached
    return nearness


def plain_hops(matrix, views, reach, users_are_items):
    """[views * HOP_TERMS, items]."""
    nearness = plain_neighbors(matrix, views, reach)
    near, own = nearness[~np.isnan(nearness)], matrix[~np.isnan(nearness)]
    hops = [np.linalg.matrix_power(own.T @ own, n) for n in (1, 2, 3)]
    hops += [matrix.T if users_are_items else 0 * hops[0], own.T * near @ own]
    return np.array([view @ hop for view in views for hop in hops])


@pytest.mark.parametrize("reach", [(ANY, ANY), (12, ANY), (30, 90)], ids=str)
@pytest.mark.parametrize("users_are_items", [True, False])
def test_hops_run_over_the_nearest_users_within_reach(reach, users_are_items):
    random, reach = np.random.default_rng(0), Reach(*reach, visits=ANY)
    has = random.random((60, 60)) < 0.04
    has[np.arange(60), random.integers(60, size=60)] = has[0] = True  # user 0 is a hub
    has[np.arange(60), np.arange(60)] = True
    by_user, by_item = random.uniform(0.2, 0.5, (2, 60)).astype(np.float32)
    log = RowSets.of_pairs(*np.nonzero(has), 60)
    kernel = Neighborhoods(log.offsets, log.rows, by_user, by_item, users_are_items, reach)
    given = log.take(np.arange(20))
    strengths = random.uniform(0.5, 1, (len(given.rows), 3)).astype(np.float32)
    weights, factors = (random.normal(size=n).astype(np.float32) for n in ((3, HOP_TERMS), 60))
    items = np.tile(np.arange(60, dtype=np.int32), (20, 1))
    terms = kernel.terms(given.offsets, given.rows, strengths, items)
    scores = kernel.scores(given.offsets, given.rows, strengths, weights, factors)

    views = np.zeros((20, 3, 60))
    views[given.owners, :, given.rows] = strengths
    for user in range(20):
        plain = plain_hops(has * by_item * by_user[:, None], views[user], reach, users_are_items)
        assert np.allclose(terms[user], plain, 1e-4, 1e-6)
        assert np.allclose(scores.dense(user, 60), weights.ravel() @ plain * factors, 1e-3, 1e-5)
        assert np.array_equal(scores.at(np.full(60, user), items[0]), scores.dense(user, 60))


def test_a_hub_gives_an_even_sample_of_its_users():
    """Each user has the hub and an item of its own, which shows whether it was visited."""
    users = np.arange(1000)
    log = RowSets.of_pairs(np.tile(users, 2), np.append(0 * users, 1 + users), 1000)
    ones = np.ones(1001, np.float32)
    kernel = Neighborhoods(log.offsets, log.rows, ones[1:], ones, False, Reach(200, ANY, 50))
    weights = np.eye(1, HOP_TERMS, dtype=np.float32)
    scores = kernel.scores(np.array([0, 1]), np.zeros(1, np.int32), ones[:1, None], weights, ones)
    assert np.diff(np.flatnonzero(scores.dense(0, 1001)[1:])).tolist() == [20] * 49


def test_the_kernel_refuses_a_history_that_is_no_set_of_its_items():
    ones = np.ones(3, np.float32)
    kernel = Neighborhoods(np.array([0, 1]), np.zeros(1, np.int32), ones[:1], ones, False, Reach())
    for items in ([0, 3], [1, 1]):
        with pytest.raises((ValueError, IndexError), match="items must"):
            kernel.terms([0, 2], np.array(items, np.int32), ones[:2, None], np.zeros((1, 1), "i4"))


@pytest.mark.parametrize("path", simd_paths())
@pytest.mark.parametrize("typed", [True, False])
def test_terms_pairs_and_lists_equal_the_formula(monkeypatch, typed, path):
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    random = np.random.default_rng(0)
    graph = log_graph(taste_log()) if typed else graph_of(random.integers(40, size=(300, 2)))
    filter = replace(filter_of(graph, random), reach=Reach(ANY, ANY, ANY))
    relation, count = filter.interactions.relation, filter.interactions.num_items
    users = np.arange(len(relation.sources))
    histories = filter.interactions.histories(users)
    views = np.zeros((len(users), 2, count))
    views[histories.items.owners, :, histories.items.rows] = histories.strengths
    sizes, degrees = views[:, 0].sum(axis=1, keepdims=True), views[:, 0].sum(axis=0)
    scaled = views[:, 0] / (sizes + 2) ** 0.5 / (degrees + 2) ** 0.25
    scaled /= np.linalg.norm(scaled, 2)
    hops = [plain_hops(scaled, own, filter.reach, not typed) for own in views[:13]]
    bands = [filter.basis * shape @ filter.basis.T for shape in filter.band_shapes]
    bands = np.stack([views[:13, view] @ band for view in range(2) for band in bands], axis=1)
    terms = np.hstack([hops, bands, (sizes * degrees / degrees.sum())[:13, None]])
    items = np.tile(np.arange(count, dtype=np.int32), (13, 1))
    assert np.allclose(
        filter.terms(histories.take(users[:13]), items, with_hops=True), terms, atol=1e-3
    )

    constants = random_constants(random, 2, len(filter.band_shapes))
    powers = np.repeat([*constants.degree_powers, 0], [part.size for part in constants[:3]])
    factors = (degrees / np.exp(np.log(degrees).mean())) ** powers[:, None]
    expected = np.concatenate([part.ravel() for part in constants[:3]]) @ (terms * factors)
    scorer, sources = (
        FilterScorer.of(TunedFilter(filter, constants)),
        users[:13] + relation.sources[0],
    )
    pairs = scorer.pairs(np.repeat(sources, count), items.ravel() + relation.targets[0], 2)
    assert np.allclose(pairs.reshape(13, -1), expected, atol=1e-3)
    nothing = RowSets.of_pairs(users[:0], users[:0], 13)
    targets, scores = scorer.best(sources, relation.targets, nothing, 5, 2)
    assert np.allclose(scores, -np.sort(-expected)[:, :5], atol=1e-3)
    assert np.allclose(
        scores, np.take_along_axis(expected, targets - relation.targets[0], 1), atol=1e-3
    )


def test_one_users_list_is_the_same_though_most_items_are_not_scored():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(600), 12)
    filter = filter_of(
        log_graph(np.column_stack([users, 5 * users + random.zipf(1.3, 7200) % 90])), random
    )
    relation, constants = filter.interactions.relation, random_constants(random, 2, 3)
    constants = constants._replace(neighbors=abs(constants.neighbors), bands=constants.bands / 9)
    sources, tuned = np.array(relation.sources[::20]), TunedFilter(filter, constants)

    def lists(rows):
        return FilterScorer.of(tuned).best(rows, relation.targets, relation.seen(rows), 5, 1)

    alone = [lists(rows) for rows in sources[:, None]]
    assert "panels" not in vars(tuned)
    for own, together in zip(zip(*alone, strict=True), lists(sources), strict=True):
        assert np.array_equal(np.concatenate(own), together)


@pytest.mark.parametrize("shape", [(50, 30), (30, 50)])
def test_a_like_basis_gives_the_singular_vectors_in_few_iterations(shape):
    random = np.random.default_rng(0)
    dense = random.normal(size=shape).astype(np.float32)
    _, values, right = np.linalg.svd(dense)
    every = RowSets.of_pairs(*np.nonzero(dense), len(dense))
    matrix = SparseMatrix(every.offsets, every.rows, dense.ravel(), shape[1])
    start = (right[:4].T + random.normal(size=(shape[1], 4)) / 500).astype(np.float32)
    assert truncated_svd(matrix, 4, start, iterations=2).values == pytest.approx(values[:4], 1e-3)


def random_shortlists(random):
    filled = np.arange(32) < random.integers(20, 33, (200, 1))
    terms = random.normal(size=(200, 9, 32)) * filled[:, None]
    gains = (random.random(filled.shape) < 0.1) * filled
    arrays = terms, random.normal(size=filled.shape) * filled, filled, gains
    return Shortlists(*(array.astype(np.float32) for array in arrays))


def plain_smooth_ndcg(lists, values):
    factors = np.exp(lists.log_degrees[:, None] * np.repeat([*values[-2:], 0], [5, 3, 1])[:, None])
    scores, counts = values[:-2] @ (lists.terms * factors), lists.filled.sum(axis=1, keepdims=True)
    centred = (scores - scores.sum(axis=1, keepdims=True) / counts) * lists.filled
    scores = centred / np.sqrt((centred**2 + 1e-4 * scores**2).sum(axis=1, keepdims=True) / counts)
    users, hits = np.nonzero(lists.gains)
    ahead = 1 / (1 + np.exp((scores[users, hits, None] - scores[users]) / 0.15))
    ranks = 0.5 + (ahead * lists.filled[users]).sum(axis=1)
    return (lists.gains[users, hits] / (1 + (ranks / 30) ** 4) / np.log2(1 + ranks)).sum()


@pytest.mark.parametrize("path", simd_paths())
def test_the_smooth_ndcg_and_its_gradient_equal_a_plain_one(path):
    random = np.random.default_rng(0)
    lists, values = random_shortlists(random), random.uniform(-0.5, 1, 11).astype(np.float32)
    one, three = (smooth_ndcg(*lists, values, 5, 3, 0.15, 30, path, n) for n in (1, 3))
    assert np.array_equal(one, three)
    assert one[-1] == pytest.approx(plain_smooth_ndcg(lists, values), 1e-5)
    slopes = approx_fprime(values.astype(float), lambda v: plain_smooth_ndcg(lists, v), 1e-6)
    assert one[:-1] == pytest.approx(slopes, abs=0.01)


def test_the_gradient_of_a_step_equals_finite_differences():
    random = np.random.default_rng(0)
    loss = SmoothNdcg(random_shortlists(random), random_constants(random, 1, 3), 1)
    step = random.normal(size=loss.size) / 10
    assert loss(step)[1] == pytest.approx(approx_fprime(step, lambda s: loss(s)[0], 1e-4), abs=2e-3)


def test_constants_are_fitted_on_one_thread_of_every_blas(monkeypatch):
    random, counts = np.random.default_rng(0), set()

    def loss(self, step):
        counts.update(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas")
        return 0.0, 0 * step

    monkeypatch.setattr(SmoothNdcg, "__call__", loss)
    with threadpool_limits(default_threads(), user_api="blas"):
        fit_constants(random_shortlists(random), random_constants(random, 1, 3), 1)
    assert counts == {1}
