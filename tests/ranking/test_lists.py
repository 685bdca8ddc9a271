import numpy as np
import pytest
from threadpoolctl import threadpool_info

from pgl_dist._native.ranking import Panels, TopLists
from pgl_dist.devices.host import default_threads
from pgl_dist.evaluation.links import ranking_metrics
from pgl_dist.ranking import scorers
from pgl_dist.ranking.approximate import ApproximateScorer, _faiss_threads
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.relation import choose_relation
from pgl_dist.ranking.scorers import DotScorer, ranked_blocks
from tests.support.logs import by_source, log_graph, plain_list, plain_metrics
from tests.support.simd import SIMD_PATHS


@pytest.mark.parametrize("path", SIMD_PATHS)
@pytest.mark.parametrize(("columns", "top", "threads"), [(1, 1, 1), (7, 20, 3), (33, 500, 2)])
def test_lists_equal_a_plain_ranking(monkeypatch, path, columns, top, threads):
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    monkeypatch.setattr(scorers, "_FLOATS_A_PIECE", 70 * max(columns, 8))
    monkeypatch.setattr(scorers, "_ROWS_A_READ", 200)
    random = np.random.default_rng(columns)
    # Small whole numbers multiply exactly, and tie often.
    left, right = random.integers(-2, 3, (2, 260, columns)).astype(np.float32)
    bias = random.integers(2, size=260).astype(np.float32)
    seen = random.random((260, 260)) < 0.2
    seen[0], seen[1], left[2] = True, False, 0
    excluded, targets = RowSets.of_pairs(*np.nonzero(seen), 260), range(11, 250)
    scorer, scores = DotScorer(left.__getitem__, right.__getitem__, bias), left @ right.T + bias
    blocks = list(ranked_blocks(scorer, np.arange(260), targets, excluded.take, top, threads))
    assert [len(rows) for rows, _ in blocks] == [200, 60]
    for rows, lists in blocks:
        for row, found, values in zip(rows, *lists, strict=True):
            expected = plain_list(scores[row], [t for t in targets if not seen[row, t]], top)
            assert found[found >= 0].tolist() == expected
            assert np.array_equal(values[found >= 0], scores[row, expected])


def test_the_kernel_refuses_arrays_that_do_not_fit():
    for offsets, excluded in (([0, 3], [1, 2]), ([0, 2], [2, 1]), ([], [])):
        with pytest.raises(ValueError, match="must"):
            TopLists(2, np.array(offsets, np.int64), np.array(excluded, np.int32))
    lists = TopLists(2, np.array([0, 0]), np.empty(0, np.int32))
    panels = Panels(np.zeros((3, 2), np.float32), np.zeros(3, np.float32), "portable", 1)
    with pytest.raises(ValueError, match="wrong shape"):
        lists.offer_products(np.zeros((1, 3), np.float32), panels, 0, None, 1)


def test_metrics_equal_a_plain_reference():
    random = np.random.default_rng(0)
    has = random.random((30, 60)) < 0.3
    has[0], has[1], has[2], has[3] = True, False, np.arange(60) > 4, np.arange(60) < 2
    graph = log_graph(np.argwhere(has), nodes=["user:1"])
    users, items = (
        graph.ids.rows_of(f"{t}:{n}" for n in range(c)) for t, c in (("user", 30), ("item", 60))
    )
    test = ~has & (random.random(has.shape) < 0.1)
    test[1, 7] = test[2, 3] = True
    test[3] = ~has[3]  # more than a list holds
    wanted = [(users[u], items[i]) for u, i in np.argwhere(test)] + [(users[0], -1), (users[4], -1)]
    vectors = random.integers(-1, 2, (90, 3)).astype(np.float32)
    scorer = DotScorer(vectors.__getitem__, vectors.__getitem__)
    metrics = ranking_metrics(scorer, choose_relation(graph, {}), np.array(wanted), 2)

    counts = dict(zip(items, has.sum(axis=0), strict=True))
    for prefix, score in (
        ("", lambda row: vectors @ vectors[row]),
        ("popularity_", lambda _: counts),
    ):
        lists = {row: plain_list(score(row), items[~has[u]], 20) for u, row in enumerate(users)}
        for name, value in plain_metrics(lists, by_source(wanted)).items():
            assert metrics[prefix + name] == pytest.approx(value, abs=1e-4)


@pytest.mark.slow
def test_an_approximate_search_reports_the_recall_that_it_has():
    pytest.importorskip("faiss")
    random = np.random.default_rng(0)
    vectors = random.normal(size=(3000, 8)).astype(np.float32)
    exact = DotScorer(vectors.__getitem__, vectors.__getitem__, vectors[:, 0].copy())
    rows, targets = np.arange(3000), range(500, 3000)
    seen = random.random((3000, 3000)) < 0.01
    seen[0, :2996] = True
    excluded = RowSets.of_pairs(*np.nonzero(seen), 3000)
    index = ApproximateScorer(exact, targets, 1)
    stated = index.calibrate(rows, targets, excluded.take, 10, 1)
    found, best = (one.best(rows, targets, excluded, 10, 1).targets for one in (index, exact))
    recall = np.mean([np.isin(a, b).mean() for a, b in zip(found, best, strict=True)])
    assert 0.93 < recall < 1 and stated == pytest.approx(recall, abs=0.01)
    assert not excluded.contains(found).any() and np.array_equal(found[0], best[0])


def test_faiss_is_never_given_more_threads_than_there_are_cores():
    with _faiss_threads(4096):
        assert max(library["num_threads"] for library in threadpool_info()) <= default_threads()
