"""Times the first and the second load of large edge lists, each in a process of its own."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.measure import measure, print_table

_CHUNK = 2_000_000
_LOAD = """
import json, pathlib, sys, time
from pgl_dist import load_graph
began, cpu = time.perf_counter(), time.process_time()
graph = load_graph(sys.argv[1])
facts = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
status = pathlib.Path("/proc/self/status").read_text()
for name in ("RssAnon", "VmHWM"):
    facts[name] = int(status.split(name + ":")[1].split()[0]) / 1024
print(json.dumps(facts))
"""


def write_edges(path: Path, edges: int, nodes: int, prefix: str) -> None:
    """In random order, which is the hardest for the CPU's caches."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, edges, _CHUNK):
            ends = map(pa.array, random.integers(nodes, size=(2, min(_CHUNK, edges - start))))
            columns = [pc.binary_join_element_wise(prefix, end.cast("string"), "") for end in ends]
            options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
            csv.write_csv(pa.table(columns, names=["source", "target"]), file, options)


def load(path: Path, cache: Path) -> dict[str, float]:
    done = measure([sys.executable, "-c", _LOAD, path], {"PGL_DIST_DATA": str(cache)})
    return dict(json.loads(done.output.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=20_000_000)
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument(
        "--ids", nargs="+", choices=["integer", "text"], default=["integer", "text"]
    )
    options = parser.parse_args()
    rows = []
    for kind in options.ids:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "edges.tsv")
            write_edges(path, options.edges, options.nodes, "user_" if kind == "text" else "")
            first, second = (load(path, Path(folder, "cache")) for _ in range(2))
        rate = options.edges / first["seconds"] / 1e6
        times = (first["seconds"], first["cpu"], rate, second["seconds"])
        sizes = (first["VmHWM"], first["RssAnon"])
        rows.append([kind, *(f"{one:.2f}" for one in times), *(f"{mb:,.0f}" for mb in sizes)])
    header = ["Ids", "First load, s", "CPU s", "M edges/s", "Second load, s", "Peak MB", "MB kept"]
    print_table(f"Loading {options.edges:,} edges on {options.nodes:,} nodes", header, rows)


if __name__ == "__main__":
    main()
