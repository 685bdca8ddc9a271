"""The recipe `tabular` on raw node tables, beside what scikit-learn gets from the same columns.

The baselines are boosted trees for classes and ridge for numbers: on the features alone, and with
the degree and the neighbours' mean features added.
"""

import argparse
import csv
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

import pgl_dist
from benchmarks.measure import print_table
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.keys import GnnKeys

CASES = ("tolokers", "tolokers-blanked", "chameleon")
BLANKED_SHARE = 0.1
PENALTIES = (0.1, 1, 3, 10, 30, 100, 1000)  # ridge takes the one that validates best


def data_keys(case: str, data: Path, scratch: Path) -> dict[str, Any]:
    folder = data / case.removesuffix("-blanked")
    if case == "chameleon":
        files = {"dataset": "edges.csv", "features": "features.json", "labels": "log_traffic.csv"}
        keys: dict[str, Any] = {"task": "regression"}
    else:
        files = {"dataset": "edges.csv.gz", "features": "nodes.tsv", "labels": "nodes.tsv"}
        keys = {"label_column": "banned"}
    keys |= {name: folder / file for name, file in {**files, "split": "split.csv"}.items()}
    if case.endswith("-blanked"):
        keys["features"] = keys["labels"] = blanked(keys["features"], scratch / "blanked.tsv")
    return keys


def blanked(table: Path, output: Path) -> Path:
    """Empties random cells, but not of the first and the last column: the id and the label."""
    with table.open(newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    cells = np.array(rows)
    features = cells[:, 1:-1]
    features[np.random.default_rng(0).random(features.shape) < BLANKED_SHARE] = ""
    with output.open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([header, *cells.tolist()])
    return output


def baselines(keys: dict[str, Any], seeds: list[int]) -> list[float]:
    encoding = GnnKeys(trainer="full_graph", scale_features="none")
    graph = JobFeatures(encoding, Group("cpu")).encoded_graph(pgl_dist.load_graph(**keys))
    assert graph.labels and graph.split and graph.features is not None
    split, labels, own = graph.split, graph.labels, graph.features
    degrees = graph.outdegree()[:, None]
    arcs = (np.ones(len(graph.neighbors), np.float32), graph.neighbors, graph.offsets)
    means = sparse.csr_matrix(arcs, (len(own), len(own))) @ own / degrees.clip(min=1)
    train, valid, test = (labels.values[rows] for rows in (split.train, split.valid, split.test))

    def ridge(x: np.ndarray) -> float:
        fits = [Ridge(penalty).fit(x[split.train], train) for penalty in PENALTIES]
        best = max(fits, key=lambda fit: fit.score(x[split.valid], valid))
        return float(r2_score(test, best.predict(x[split.test])))

    def trees(x: np.ndarray) -> float:
        fits = (
            HistGradientBoostingClassifier(random_state=s).fit(x[split.train], train) for s in seeds
        )
        return statistics.mean(
            roc_auc_score(test, f.decision_function(x[split.test])) for f in fits
        )

    score = ridge if labels.numeric else trees
    return [score(own), score(np.hstack([own, np.log1p(degrees), means], dtype=np.float32))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders tolokers and chameleon")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=2)
    options, rows = parser.parse_args(), []
    for case in options.cases:
        with tempfile.TemporaryDirectory() as name:
            keys, scores, began = data_keys(case, options.data, Path(name)), [], time.perf_counter()
            for seed in options.seeds:
                own = {"seed": seed, "threads": options.threads, "output": Path(name, str(seed))}
                run = pgl_dist.train("tabular", **keys, **own)
                scores.append(run.metrics["test"])
            seconds = (time.perf_counter() - began) / len(scores)
            figures = [*baselines(keys, options.seeds), statistics.mean(scores), min(scores)]
            rows.append([case, run.config.metric, *(f"{f:.3f}" for f in figures), f"{seconds:.0f}"])
    header = [
        "Data",
        "Metric",
        "Features alone",
        "With neighbour means",
        "tabular",
        "Lowest",
        "Seconds",
    ]
    print_table(f"Test scores, the mean of seeds {options.seeds}", header, rows)


if __name__ == "__main__":
    main()
