import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

from pgl_dist.evaluation import probe
from pgl_dist.evaluation.classification import _f1, class_matrix, classify
from pgl_dist.graph.node_data import Labels


def test_f1_is_scikit_learns():
    truth, chosen = np.random.default_rng(0).random((2, 50, 6)) < [0.5, 0.3, 0.1, 0.02, 0, 1]
    expected = [f1_score(truth, chosen, average=a, zero_division=0) for a in ("micro", "macro")]
    for marks in (truth, csr_matrix(truth)):
        assert _f1(marks, *chosen.nonzero()) == pytest.approx(expected)


def test_telling_vectors_score_one_and_noise_scores_chance():
    random = np.random.default_rng(0)
    truth = np.eye(4, dtype=bool)[random.integers(4, size=600)]
    assert classify(truth * random.uniform(0.01, 99, (600, 1)), truth)["macro_f1"] == 1
    assert classify(random.normal(size=(600, 4)), truth)["micro_f1"] == pytest.approx(
        0.25, abs=0.06
    )


@pytest.mark.parametrize("labels_each", [1, 2])
def test_the_scores_are_those_of_one_vs_rest_logistic_regression(labels_each):
    random = np.random.default_rng(1)
    truth = random.random((200, 5)).argsort(axis=1) < random.integers(1, labels_each + 1, (200, 1))
    vectors = normalize(truth + random.normal(size=truth.shape))
    scores = []
    for split in range(3):
        train, test = np.split(np.random.default_rng(split).permutation(200), 2)
        model = OneVsRestClassifier(LogisticRegression(C=10, solver="liblinear"))
        logits = model.fit(vectors[train], truth[train]).decision_function(vectors[test])
        chosen = (-logits).argsort().argsort() < truth[test].sum(axis=1, keepdims=True)
        scores.append(f1_score(truth[test], chosen, average="micro"))
    assert classify(vectors, truth)["micro_f1"] == pytest.approx(np.mean(scores), abs=1e-4)


def test_5000_classes_are_scored_without_a_regression_each(monkeypatch, caplog):
    caplog.set_level("INFO", "pgl_dist")
    monkeypatch.delattr(probe, "_fit_logistic")
    random = np.random.default_rng(2)
    values = np.arange(20_000) % 5000
    truth = class_matrix(Labels.numbered(values), np.arange(20_000))
    vectors = random.normal(size=(5000, 16))[values] + 0.05 * random.normal(size=(20_000, 16))
    # One test node in 8 has no training node of its class.
    assert classify(vectors, truth)["micro_f1"] == pytest.approx(7 / 8, abs=0.02)
    assert "5,000 classes" in caplog.text and "nearest mean" in caplog.text
