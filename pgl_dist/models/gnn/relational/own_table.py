"""What boosted trees get from a target's own row alone. Beside it, a run shows what links add."""

from collections.abc import Mapping

import numpy as np
from threadpoolctl import threadpool_limits

from pgl_dist.models.gnn.relational.keys import RelationalConfig
from pgl_dist.models.gnn.tasks.task import ROLE_NAMES, TEST, TRAIN, VALID, LabelledNodes, NodeTask

MOST_ROWS = 100_000  # of each part of the split
_ROUNDS = (5, 15, 40, 100)  # the validation set chooses among them
_MOST_TREES = 1000  # a round has one for each class
_MOST_CODES = 250  # scikit-learn's limit is 255


def own_table_scores(
    task: NodeTask,
    columns: Mapping[int, tuple[np.ndarray, np.ndarray]],
    labels: Mapping[int, np.ndarray],
    config: RelationalConfig,
) -> dict[str, float]:
    """By role, `columns` are numbers and codes. `task` is of one rank."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    x = {
        role: np.column_stack([numbers, np.zeros(len(numbers)), codes.clip(max=_MOST_CODES)])
        for role, (numbers, codes) in columns.items()
    }
    is_code = np.arange(x[TRAIN].shape[1]) > columns[TRAIN][0].shape[1]
    numeric = labels[TRAIN].ndim == 2
    rounds = max(_ROUNDS[0], min(_ROUNDS[-1], _MOST_TREES // task.out_size))
    trees = (HistGradientBoostingRegressor if numeric else HistGradientBoostingClassifier)(
        max_iter=rounds,
        l2_regularization=1.0,
        categorical_features=is_code,
        early_stopping=False,
        random_state=config.seed % 2**32,
    )

    def outputs(found: np.ndarray) -> np.ndarray:
        if numeric:
            return found[:, None]
        logits = np.full((len(found), task.out_size), -30.0)
        logits[:, trees.classes_] = np.log(found[:, : len(trees.classes_)].clip(min=1e-12))
        return logits

    scores: dict[int, list[float]] = {}
    for role in sorted(x.keys() - {TRAIN}):
        # For the test, the trees learn from the same labels as the model.
        known = [TRAIN, VALID] if role == TEST and config.refit else [TRAIN]
        with threadpool_limits(config.threads, "openmp"):
            trees.fit(
                np.vstack([x[r] for r in known]), np.hstack([labels[r].ravel() for r in known])
            )
        stages = (trees.staged_predict if numeric else trees.staged_predict_proba)(x[role])
        for done, found in enumerate(stages, 1):
            if done in (*_ROUNDS, rounds):
                nodes = LabelledNodes(np.arange(len(found)), outputs(found), labels[role])
                scored = task.score_nodes(iter([nodes]), final=False)
                if scored and task.metric in scored.values:
                    scores.setdefault(role, []).append(scored.values[task.metric])
    choose = np.argmin if task.metric == "rmse" else np.argmax
    best = int(choose(scores[VALID])) if VALID in scores else -1
    return {f"own_table_{ROLE_NAMES[role]}": scores[role][best] for role in sorted(scores)}
