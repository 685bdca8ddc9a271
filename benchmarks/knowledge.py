"""Whole jobs of the recipe `knowledge_graph`: their time, their memory and their scores."""

import argparse
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table
from pgl_dist.models.knowledge.warm_start import stored_knowledge

_RELATIONS, _GROUP = 200, 50


def write_generated(entities: int, path: Path) -> None:
    """Entities come in groups, and a relation leads from each group to one other.

    Each entity is the head of one relation, with 1 to 5 tails that favour their group's first few.
    """
    random = np.random.default_rng(0)
    groups = entities // _GROUP
    heads = np.repeat(np.arange(groups * _GROUP), random.integers(1, 6, groups * _GROUP))
    relations = random.integers(_RELATIONS // 4, size=groups)[heads // _GROUP] * 4 + heads % 4
    steps = random.integers(groups, size=_RELATIONS)
    within = (_GROUP * random.random(len(heads)) ** 3).astype(np.int64)
    tails = (heads // _GROUP + steps[relations]) % groups * _GROUP + within
    names = random.permutation(entities)  # so that a group's rows lie apart
    table = pa.table({"head": names[heads], "relation": relations, "tail": names[tails]})
    parquet.write_table(table, path)


def job_row(dataset: str, words: str) -> list[str]:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        title = Path(dataset).name
        if dataset.isdecimal():
            title, path = f"{int(dataset):,} generated entities", Path(folder, "triples.parquet")
            write_generated(int(dataset), path)
            dataset = str(path)
        keys = [f"dataset={dataset}", f"output={folder}/run", *shlex.split(words)]
        job = measure([*PGL_DIST, "train", "knowledge_graph", *keys])
        run = pgl_dist.load_run(f"{folder}/run")
        epochs, triples = run.result["epoch_seconds"], len(stored_knowledge(run).train)
        scores = [
            run.metrics.get(name, np.nan) for name in ("filtered_mrr", "vectors_mrr", "hits@10")
        ]
        return [
            f"{title} {words}".strip(),
            f"{job.seconds:.0f}",
            f"{sum(epochs):.1f}",
            f"{1e6 * np.median(epochs) / triples:.2f}",
            f"{job.peak_mb:,.0f}",
            *(f"{score:.4f}" for score in scores),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", help="Folders or files, or numbers of entities.")
    parser.add_argument(
        "--jobs", nargs="+", default=[""], help="Each is keys, such as 'threads=1 --ranks 2'."
    )
    options = parser.parse_args()
    header = ["Job", "Seconds", "Of training", "µs a triple and epoch", "Peak MB"]
    rows = [job_row(dataset, words) for dataset in options.datasets for words in options.jobs]
    print_table("Knowledge graphs", [*header, "MRR", "Without rules", "Hits@10"], rows)


if __name__ == "__main__":
    main()
