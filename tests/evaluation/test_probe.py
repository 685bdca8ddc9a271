import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from pgl_dist.evaluation import probe
from pgl_dist.evaluation.probe import fit_numeric_probe, fit_probe


def task(kind, nodes=400, classes=13):
    random = np.random.default_rng(0)
    truth = random.random((nodes, classes)) < np.geomspace(0.9, 0.002, classes)
    truth[0], truth[1] = True, False
    noise = random.normal(size=(nodes, 20))
    signal = truth @ random.normal(size=(classes, 20))
    vectors = {
        "noisy": signal + 2 * noise,
        "separable": signal,
        "far from the origin": 30 + signal + noise,
        "few directions": (signal + noise)[:, [0, 1] * 10],
        "all alike": np.ones_like(noise),
    }[kind]
    return vectors, truth


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    "kind", ["noisy", "separable", "far from the origin", "few directions", "all alike"]
)
def test_the_logits_are_liblinears(kind, class_weight):
    vectors, truth = task(kind)
    logits = fit_probe(vectors, csr_matrix(truth), len(vectors), class_weight).outputs(vectors)
    rows = normalize(vectors)
    for own, members in zip(logits.T, truth.T, strict=True):
        model = LogisticRegression(C=10, solver="liblinear", tol=1e-8, class_weight=class_weight)
        np.testing.assert_allclose(own, model.fit(rows, members).decision_function(rows), atol=0.1)


def test_threads_do_not_change_the_probe(monkeypatch):
    vectors, truth = task("noisy")
    weights = []
    for threads in (1, 3):
        monkeypatch.setattr(probe, "default_threads", lambda threads=threads: threads)
        weights.append(fit_probe(vectors, csr_matrix(truth), len(vectors)).weights.tobytes())
    assert weights[0] == weights[1]


def test_a_class_of_all_nodes_or_of_none_is_certain():
    vectors, truth = task("noisy", classes=3)
    truth[:, 0], truth[:, 2] = True, False
    logits = fit_probe(vectors, csr_matrix(truth), len(vectors)).outputs(vectors)
    assert (logits[:, 0] > logits[:, 1]).all() and (logits[:, 1] > logits[:, 2]).all()


def test_numbers_are_fitted_by_a_ridge_regression():
    vectors, truth = task("noisy", classes=2)
    targets = 1000 + 50.0 * truth
    expected = Ridge(alpha=0.1).fit(normalize(vectors), targets).predict(normalize(vectors))
    ours = fit_numeric_probe(vectors, targets).outputs(vectors)
    np.testing.assert_allclose(ours, expected, atol=1e-3)
