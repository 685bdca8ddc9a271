import numpy as np
import pytest
from sklearn.metrics import f1_score

from pgl_dist.evaluation.classification import _f1, classify


def test_f1_is_scikit_learns():
    truth, chosen = np.random.default_rng(0).random((2, 50, 6)) < [0.5, 0.3, 0.1, 0.02, 0, 1]
    expected = [f1_score(truth, chosen, average=a, zero_division=0) for a in ("micro", "macro")]
    assert _f1(truth, chosen) == pytest.approx(expected)


def test_telling_vectors_score_one_and_noise_scores_chance():
    random = np.random.default_rng(0)
    truth = np.eye(4, dtype=bool)[random.integers(4, size=600)]
    assert classify(truth * random.uniform(0.01, 99, (600, 1)), truth)["macro_f1"] == 1
    assert classify(random.normal(size=(600, 4)), truth)["micro_f1"] == pytest.approx(
        0.25, abs=0.06
    )
