"""How soon `knowledge_graph` reaches the MRR that PyKEEN and PyTorch-BigGraph reach in ten minutes.

A peer's vectors are ranked here, as ours are. It is credited with the best of four snapshots, and
its time is that of training alone. Ours is that of a whole process.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.peers import PEERS, PeerFailed, run_peer
from pgl_dist.devices.host import default_threads
from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.dataset import load_knowledge
from pgl_dist.models.knowledge.evaluation import score_test
from pgl_dist.models.knowledge.keys import TripleKeys
from pgl_dist.models.knowledge.model import Model
from pgl_dist.models.knowledge.rules import Rules
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.triples import KnowledgeGraph
from pgl_dist.tables.joined import join_blocks

DRIVERS = {"pykeen": "pykeen_triples", "torchbiggraph": "biggraph_triples"}
# The best that short runs on FB15k-237 found.
SETTINGS: dict[str, dict[str, Any]] = {
    "pykeen": {"width": 128, "dropout": 0.3, "start": 0.1, "rate": 0.02, "batch": 512},
    "torchbiggraph": {
        "dimension": 200,
        "lr": 0.05,
        "num_batch_negs": 0,
        "num_uniform_negs": 500,
        "batch_size": 1000,
    },
}
# Short jobs, with values that are set by hand as the peers' are, and without rules.
BY_HAND = ["penalty=0.05", "learning_rate=0.4", "rules=false"]
LADDER = [
    ["embed_size=64", "epoch=3", "neg_pool=256", *BY_HAND],
    ["embed_size=128", "epoch=5", "neg_pool=512", *BY_HAND],
    ["embed_size=256", "epoch=10", "neg_pool=512", *BY_HAND],
    [],
]


def peer_snapshots(
    name: str, settings: dict[str, Any], data: KnowledgeGraph, seconds: float, threads: int
) -> list[tuple[float, float]]:
    """The seconds and the filtered MRR of each."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, train = Path(temporary), data.train
        rows = np.column_stack([train.heads, train.relations, train.tails])
        np.savetxt(folder / "train.tsv", rows, "%d", "\t")
        sizes = [len(data.entities), len(data.relations), seconds, threads]
        arguments = [folder / "train.tsv", *sizes, json.dumps(settings), folder]
        run_peer(name, f"benchmarks.drivers.{DRIVERS[name]}", arguments, threads)
        snapshots = []
        for path in sorted(folder.glob("*.npz")):
            with np.load(path) as saved:
                entities = join_blocks([saved["entities"]], len(data.entities))
                vectors = MODELS["complex"], entities, saved["relations"]
                model = Model(*vectors, data.facts, Rules.none(data.facts), threads)
                metrics, _ = score_test(model, data, Group("cpu"))
                snapshots.append((float(saved["seconds"]), metrics["filtered_mrr"]))
        return snapshots


def our_job(dataset: str, keys: list[str], threads: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        words = [f"dataset={dataset}", f"output={folder}/run", f"threads={threads}", *keys]
        seconds = measure([*PGL_DIST, "train", "knowledge_graph", *words]).seconds
        return seconds, pgl_dist.load_run(f"{folder}/run").metrics["filtered_mrr"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="A folder with train, valid and test files.")
    parser.add_argument("--peers", nargs="+", default=list(DRIVERS), choices=list(DRIVERS))
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON over the peers' own.")
    options = parser.parse_args()
    data = load_knowledge(TripleKeys(dataset=options.dataset))
    rows: list[list[str]] = []
    ours: list[tuple[float, float]] = []
    for name in options.peers:
        settings = SETTINGS[name] | options.settings
        try:
            snapshots = peer_snapshots(name, settings, data, options.seconds, options.threads)
        except PeerFailed as failure:
            rows.append([PEERS[name].title, str(failure)])
            continue
        best = max(mrr for _, mrr in snapshots)
        while len(ours) < len(LADDER) and not any(mrr >= best for _, mrr in ours):
            ours.append(our_job(options.dataset, LADDER[len(ours)], options.threads))
        step = next((step for step, (_, mrr) in enumerate(ours) if mrr >= best), len(ours) - 1)
        seconds, mrr = ours[step]
        sooner = f"{options.seconds / seconds:.0f} x" if mrr >= best else "not reached"
        curve = ", ".join(f"{score:.3f} at {when:.0f} s" for when, score in snapshots)
        keys = " ".join(LADDER[step][:3]) or "the recipe"
        rows.append([PEERS[name].title, curve, keys, f"{mrr:.3f} at {seconds:.1f} s", sooner])
    header = ["Peer", "Its MRR", "Our job", "Our MRR", "Sooner"]
    print_table(f"{Path(options.dataset).name}, {options.threads} thread(s)", header, rows)


if __name__ == "__main__":
    main()
