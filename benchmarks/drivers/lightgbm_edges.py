"""LightGBM on both ends' earlier ratings: RATINGS TRAINING_ROWS VALIDATION_ROWS SEED..."""

import json
import sys
from collections import defaultdict

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

Past = list[tuple[float, float]]  # times and ratings


def statistics_of(past: Past, now: float) -> list[float]:
    if not past:
        return [0] + [np.nan] * 11
    times, values = np.array(past).T
    whole = [len(values), values.mean(), values.std(), values.min(), values.max()]
    recent = [values[-1], values[-5:].mean(), now - times[-1], now - times[0]]
    return [*whole, (values < 0).mean(), (values < 0).sum(), (values[-5:] < 0).mean(), *recent]


def features(ratings: pd.DataFrame) -> np.ndarray:
    """What each end gave and got before, and what the target said of the source."""
    given: dict[int, Past] = defaultdict(list)
    got: dict[int, Past] = defaultdict(list)
    said: dict[tuple[int, int], float] = {}
    rows = []
    moments = defaultdict(list)
    for rating in ratings.itertuples():
        moments[rating.time].append(rating)
    for now, together in moments.items():
        for each in together:
            pasts = (side[end] for end in (each.source, each.target) for side in (given, got))
            row = [value for past in pasts for value in statistics_of(past, now)]
            rows.append([*row, said.get((each.target, each.source), np.nan)])
        for each in together:
            given[each.source].append((now, each.rating))
            got[each.target].append((now, each.rating))
            said[each.source, each.target] = each.rating
    return np.array(rows)


def main() -> None:
    ratings, (train, valid, *seeds) = pd.read_csv(sys.argv[1]), map(int, sys.argv[2:])
    assert ratings.time.is_monotonic_increasing
    cuts = [train, train + valid]
    x, y = np.split(features(ratings), cuts), np.split(ratings.negative.to_numpy(), cuts)
    scores = []
    for seed in seeds:
        model = lightgbm.LGBMClassifier(
            n_estimators=1000,
            learning_rate=0.03,
            colsample_bytree=0.7,
            metric="auc",
            random_state=seed,
            verbose=-1,
        )
        stopping = lightgbm.early_stopping(50, verbose=False)
        model.fit(x[0], y[0], eval_set=[(x[1], y[1])], callbacks=[stopping])
        own = [roc_auc_score(y[k], model.predict_proba(x[k])[:, 1]) for k in (1, 2)]
        # As the recipe does, it then learns from the validation rows too.
        model.set_params(n_estimators=model.best_iteration_)
        model.fit(np.concatenate(x[:2]), np.concatenate(y[:2]))
        scores.append([*own, roc_auc_score(y[2], model.predict_proba(x[2])[:, 1])])
    names = ("valid", "test", "refitted_test")
    print(json.dumps(dict(zip(names, np.mean(scores, axis=0), strict=True))))


if __name__ == "__main__":
    main()
