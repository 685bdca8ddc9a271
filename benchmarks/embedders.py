"""The peers' embedding jobs. Like one of ours, a job is a name, then keys that change it."""

import argparse
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import Measurement
from benchmarks.peers import PEERS, run_peer

_PROGRAMS = {
    "pecanpy": "pecanpy.cli",
    "fastnode2vec": "benchmarks.drivers.fastnode2vec_vectors",
    "ensmallen": "benchmarks.drivers.ensmallen_vectors",
    "cleora": "benchmarks.drivers.cleora_vectors",
    "prone": "benchmarks.drivers.prone_vectors",
}
# Text would take these peers a large share of their time, so they write arrays, as we do.
_WRITE_ARRAYS = ("cleora", "prone")


class Embedder(NamedTuple):
    peer: str
    variant: str
    keys: str  # in the peer's own terms


# FirstOrderUnweighted is PecanPy's fastest mode, and is exact if p = q = 1.
_PECANPY = "mode=FirstOrderUnweighted dimensions=128 walk-length=40"
_FASTNODE2VEC = "dim=128 walk_length=40"
# Up to max_neighbours, ensmallen's walks are exact. An epoch is `iterations` walks from each node.
_ENSMALLEN = "model=SkipGram embedding_size=128 walk_length=40 iterations=1 max_neighbours=1000000"

EMBEDDERS = {
    "pecanpy": Embedder("pecanpy", "", f"{_PECANPY} num-walks=80 window-size=10"),
    "pecanpy-tuned": Embedder("pecanpy", "tuned", f"{_PECANPY} num-walks=40 window-size=5"),
    "fastnode2vec": Embedder("fastnode2vec", "", f"{_FASTNODE2VEC} epochs=80 window=10 negative=5"),
    "fastnode2vec-tuned": Embedder(
        "fastnode2vec",
        "tuned",
        f"{_FASTNODE2VEC} epochs=40 window=5 negative=2 alpha=0.05 table=sum",
    ),
    "grape": Embedder(
        "ensmallen",
        "skip-gram",
        f"{_ENSMALLEN} epochs=80 window_size=4 number_of_negative_samples=16 "
        "learning_rate=0.025 learning_rate_decay=0.97",
    ),
    "grape-line": Embedder(
        "ensmallen",
        "LINE",
        "model=FirstOrderLINE embedding_size=128 epochs=100 "
        "learning_rate=0.025 learning_rate_decay=0.96",
    ),
}
WALKING_PEERS = list(EMBEDDERS)
EMBEDDERS |= {
    "cleora": Embedder("cleora", "", "feature_dim=128"),
    "prone": Embedder("prone", "", "n_components=128"),
}


def checked_job(job: str) -> str:
    """An argparse type."""
    name, *keys = job.split() or [""]
    if name not in EMBEDDERS or not all("=" in key for key in keys):
        raise argparse.ArgumentTypeError(
            f"'{job}' is no peer's job. Give one of {', '.join(EMBEDDERS)}, then any key=value."
        )
    return job


def title_of(job: str) -> str:
    embedder = EMBEDDERS[job.split()[0]]
    return " ".join([PEERS[embedder.peer].title, *embedder.variant.split(), *job.split()[1:]])


def keys_of(job: str) -> list[str]:
    name, *changes = job.split()
    keys = [*EMBEDDERS[name].keys.split(), *changes]
    return list({key.partition("=")[0]: key for key in keys}.values())


def suffix_of(job: str) -> str:
    return ".npz" if EMBEDDERS[job.split()[0]].peer in _WRITE_ARRAYS else ".txt"


def embed(job: str, edges: Path, output: Path, threads: int, delimiter: str = ",") -> Measurement:
    """A whole process, from the edge file to the file of vectors."""
    files = [f"input={edges}", f"output={output}", f"delimiter={delimiter}", f"workers={threads}"]
    peer = EMBEDDERS[job.split()[0]].peer
    return run_peer(peer, _PROGRAMS[peer], [f"--{key}" for key in files + keys_of(job)], threads)
