"""Prints what PyKEEN's evaluator makes of given scores, as JSON."""

import json
import sys
from typing import Any

import numpy as np
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import FixedModel
from pykeen.triples import KGInfo


def main() -> None:
    given = dict(np.load(sys.argv[1]))
    test = given["test"].tolist()

    def lookup(scores: np.ndarray, columns: slice) -> Any:
        lines = {tuple(triple[columns]): line for line, triple in enumerate(test)}
        return lambda batch, **_: torch.from_numpy(
            scores[[lines[tuple(q)] for q in batch.tolist()]]
        )

    sizes = given["tail_scores"].shape[1], int(given["others"][:, 1].max()) + 1
    model = FixedModel(triples_factory=KGInfo(*sizes, create_inverse_triples=False))
    model.score_t = lookup(given["tail_scores"], slice(0, 2))
    model.score_h = lookup(given["head_scores"], slice(1, 3))
    results = RankBasedEvaluator().evaluate(
        model,
        torch.tensor(test),
        batch_size=64,
        additional_filter_triples=[torch.from_numpy(given["others"]).long()],
        use_tqdm=False,
    )
    names = {"filtered_mrr": "mrr", **{f"hits@{top}": f"hits@{top}" for top in (1, 3, 10)}}
    metrics = {ours: results.get_metric(f"both.realistic.{name}") for ours, name in names.items()}
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
