"""A knowledge graph that grows over some days: its updates beside a full run."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import pgl_dist
from benchmarks.measure import print_table
from pgl_dist.models.knowledge.triples import KnowledgeGraph, Triples
from pgl_dist.models.knowledge.warm_start import stored_knowledge

LATE_ENTITIES = 0.05
# The chance that a triple comes on some day after both of its ends have, if one is late and if not.
DELAYED, DELAYED_AMONG_OLD = 0.5, 0.03


def named(data: KnowledgeGraph, triples: Triples) -> pa.Table:
    heads, tails = (data.entities.values.take(rows) for rows in (triples.heads, triples.tails))
    relations = data.relations.values.take(triples.relations)
    return pa.table({"head": heads, "relation": relations, "tail": tails})


def compare(dataset: Path, days: int, folder: Path) -> list[str]:
    began = time.perf_counter()
    full = pgl_dist.train("knowledge_graph", dataset=dataset, output=folder / "full")
    full_seconds, data = time.perf_counter() - began, stored_knowledge(full)
    random, entities = np.random.default_rng(0), len(data.entities)
    arrivals = (random.random(entities) < LATE_ENTITIES) * random.integers(1, days + 1, entities)

    def earliest(triples: Triples) -> np.ndarray:
        return np.asarray(np.maximum(arrivals[triples.heads], arrivals[triples.tails]))

    first = earliest(data.train)
    is_delayed = random.random(len(first)) < np.where(first > 0, DELAYED, DELAYED_AMONG_OLD)
    day_of = np.where(is_delayed, random.integers(first.clip(min=1), days + 1), first)
    parts = {
        "train": named(data, data.train.take(day_of == 0)),
        "valid": named(data, data.valid.take(earliest(data.valid) == 0)),
        "test": named(data, data.test.take(earliest(data.test) == 0)),
    }
    old = run = pgl_dist.train("knowledge_graph", dataset=parts, output=folder / "0")
    began = time.perf_counter()
    for day in range(1, days + 1):
        run = run.update(named(data, data.train.take(day_of == day)), folder / str(day))
    update_seconds = (time.perf_counter() - began) / days
    # With the late validation triples among them, every run leaves the same true answers out.
    asked = named(data, Triples.joined([data.test, data.valid.take(earliest(data.valid) > 0)]))
    scores = [each.evaluate(test_edges=asked)["filtered_mrr"] for each in (old, run, full)]
    seconds = [f"{update_seconds:.0f}", f"{full_seconds:.0f}"]
    return [dataset.name, *seconds, *(f"{score:.3f}" for score in scores)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--days", type=int, default=5)
    options, rows = parser.parse_args(), []
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as name:
            rows.append(compare(dataset, options.days, Path(name)))
    header = ["Data", "An update, s", "A full run, s", "MRR on day 0", "Updated", "A full run"]
    print_table(f"Knowledge graphs after {options.days} days", header, rows)


if __name__ == "__main__":
    main()
