"""Writes generated graphs as files, piece by piece, so that they may be larger than the memory."""

import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from pgl_dist.devices.host import default_threads

EDGES_A_NODE = 10  # without communities
COMMUNITIES, INSIDE, LABELLED = 64, 0.8, 20_000
FORMATS = ("csv", "parquet", "npy")
_PIECE, _PART_EDGES = 1 << 22, 1 << 24
_NO_HEADER = pyarrow.csv.WriteOptions(include_header=False)


def apart(write: Callable[..., None], *arguments: object) -> None:
    """Writes in a process of its own, since a child's peak memory starts from its parent's."""
    code = f"from {__name__} import *; {write.__name__}(*{arguments!r})"
    subprocess.run([sys.executable, "-c", code], check=True)


def write_edges(nodes: int, path: str) -> None:
    """Every node has ten edges, to targets that lean towards a few hubs."""
    random = np.random.default_rng(0)
    hubs = random.permutation(nodes).astype(np.int32)
    with Path(path).open("wb") as file:
        for start in range(0, nodes * EDGES_A_NODE, _PIECE):
            sources = np.arange(start, min(start + _PIECE, nodes * EDGES_A_NODE)) % nodes
            targets = hubs[(random.random(len(sources)) ** 2 * nodes).astype(np.int64)]
            pyarrow.csv.write_csv(pa.table({"a": sources, "b": targets}), file, _NO_HEADER)


def write_planted(nodes: int, edges: int, folder: str, form: str, inside: float = INSIDE) -> None:
    """Part files in edges/, and the communities of a sample in labels.csv.

    Degrees follow a power law. An edge stays in its source's community with the chance `inside`.
    Ids are shuffled and edges come in no order, so the files have no locality.
    """
    ids = np.random.default_rng(0).permutation(nodes).astype(np.int32)
    members = nodes // COMMUNITIES  # node i is in community i % COMMUNITIES
    Path(folder, "edges").mkdir(parents=True)

    def write_part(start: int) -> None:
        random, count = np.random.default_rng([1, start]), min(_PART_EDGES, edges - start)
        communities = random.integers(COMMUNITIES, size=(2, count), dtype=np.int32)
        np.copyto(communities[1], communities[0], where=random.random(count, np.float32) < inside)
        ends = [
            ids[(random.random(count) ** 2 * members).astype(np.int32) * COMMUNITIES + own]
            for own in communities
        ]
        path = Path(folder, "edges", f"part-{start // _PART_EDGES:05d}.{form}")
        if form == "npy":
            np.save(path, np.column_stack(ends))
        elif form == "parquet":
            pyarrow.parquet.write_table(pa.table(ends, ["source", "target"]), path)
        else:
            pyarrow.csv.write_csv(pa.table(ends, ["source", "target"]), path, _NO_HEADER)

    with ThreadPoolExecutor(min(default_threads(), 8)) as pool:
        list(pool.map(write_part, range(0, edges, _PART_EDGES)))
    sample = np.random.default_rng(2).choice(members * COMMUNITIES, LABELLED, replace=False)
    labels = pa.table([ids[sample], sample % COMMUNITIES], ["node", "label"])
    pyarrow.csv.write_csv(labels, Path(folder, "labels.csv"), _NO_HEADER)
