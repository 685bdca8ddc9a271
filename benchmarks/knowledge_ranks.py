"""A knowledge graph run's metrics, beside those that PyKEEN's evaluator gives the same scores.

The scores are the lists of `complete`, and all of them are held at once, so take a small graph.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import pgl_dist
from benchmarks.measure import print_table
from benchmarks.peers import run_peer
from pgl_dist.models.knowledge.triples import Triples
from pgl_dist.models.knowledge.warm_start import stored_knowledge


def all_scores(run: pgl_dist.Run, queries: list[tuple[str | None, ...]], end: str) -> np.ndarray:
    """[queries, entities]. Training triples are not listed, and the evaluator filters them."""
    lists = run.complete(queries, top=len(run.ids)).to_arrow()
    scores = np.zeros((len(queries), len(run.ids)), np.float32)
    scores[lists["query"].to_numpy() - 1, run.ids.rows_of(lists[end])] = lists["score"].to_numpy()
    return scores


def as_rows(triples: Triples) -> np.ndarray:
    return np.column_stack([triples.heads, triples.relations, triples.tails])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="A finished run of the recipe knowledge_graph.")
    run = pgl_dist.load_run(parser.parse_args().run)
    data = stored_knowledge(run)
    named = [
        (data.entities[h], data.relations[r], data.entities[t])
        for h, r, t in as_rows(data.test).tolist()
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scores.npz")
        np.savez(
            path,
            test=as_rows(data.test),
            others=as_rows(Triples.joined([data.train, data.valid, data.test])),
            tail_scores=all_scores(run, [(h, r, None) for h, r, _ in named], "tail"),
            head_scores=all_scores(run, [(None, r, t) for _, r, t in named], "head"),
        )
        output = run_peer("pykeen", "benchmarks.drivers.pykeen_ranks", [path], 1).output
    theirs = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    rows = [[name, run.metrics[name], round(value, 4)] for name, value in theirs.items()]
    print_table("The same scores, by two evaluators", ["Metric", "Ours", "PyKEEN"], rows)
    if any(abs(run.metrics[name] - value) > 1e-4 for name, value in theirs.items()):
        raise SystemExit("The evaluators differ.")


if __name__ == "__main__":
    main()
