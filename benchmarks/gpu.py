"""`deepwalk`'s step and the whole of `fast` on one GPU, beside the host's CPU engine.

It needs CuPy, and neither Paddle nor a network.
"""

import argparse
import logging
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

import pgl_dist
from benchmarks.measure import print_table
from benchmarks.stock_step import StockStep
from pgl_dist.devices import cuda
from pgl_dist.devices.device import Device
from pgl_dist.devices.host import variable_restored
from pgl_dist.models.skipgram.cuda.tile_plan import batches_per_step
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler

ROOT = Path(__file__).resolve().parents[1]
CPU_EPOCHS, LARGE_EPOCHS, STOCK_STEPS = 2, 10, 20

Table = tuple[str, list[str], list[list[object]]]  # its title, header and rows


def seconds_each(device: Device, queue: Callable[[int], object], count: int) -> float:
    """Of the work that `queue(number)` starts. The first call is left out, since it compiles."""
    queue(0)
    device.synchronize()
    began = time.perf_counter()
    for number in range(count):
        queue(number)
    device.synchronize()
    return (time.perf_counter() - began) / count


def copy_bandwidth(device: Device, nbytes: int) -> float:
    """Bytes read and written in a second."""
    source, target = (device.zeros((nbytes,), np.uint8) for _ in range(2))
    return 2 * nbytes / seconds_each(device, lambda _: device.copy(target, source), 10)


def stock_walks_per_second(xp: Any, sampler: DeepWalkSampler, config: ResolvedSkipGram) -> float:
    """With the fused engine's size of step, on walks that are already on the device."""
    graph, random = sampler.graph, np.random.default_rng(0)
    batch = config.batch_size
    size = batch * batches_per_step(graph.num_nodes, batch, sampler.layout, config)
    items = np.arange(size * STOCK_STEPS)
    starts = random.choice(np.flatnonzero(graph.outdegree()), len(items)).astype(np.int32)
    tiles = xp.asarray(sampler.tiles(sampler.walk(starts, items, 0), items, 0).nodes)
    tables = random.random((2, graph.num_nodes, config.embed_size), np.float32) / config.embed_size
    step = StockStep(xp, tables[0], tables[1], sampler.layout)
    float(step.train(tiles[:size], config.learning_rate))  # compiles CuPy's own kernels
    began = time.perf_counter()
    losses = [step.train(batch, config.learning_rate) for batch in xp.split(tiles, STOCK_STEPS)]
    float(losses[-1])  # waits for the device
    return len(items) / (time.perf_counter() - began)


def compare(xp: Any, graph: pgl_dist.Graph, bandwidth: float, **keys: Any) -> list[list[object]]:
    def train(device: str, **more: Any) -> tuple[float, dict[str, Any], dict[str, Any]]:
        with tempfile.TemporaryDirectory() as folder:
            given = {"device": device, "engine": "fused", "output": f"{folder}/run", **keys, **more}
            run = pgl_dist.train("deepwalk", graph, **given)
            rate = graph.num_nodes / float(np.median(run.result["epoch_seconds"]))
            return rate, run.metrics, dict(run.config)

    fused, metrics, stored = train("gpu")
    config = ResolvedSkipGram.model_validate(stored)
    sampler = DeepWalkSampler(graph, config)
    walk_bytes = 2 * (2 * config.walk_len + config.neg_pool) * 4 * config.embed_size
    rates = {
        "Our kernels, with the walks": fused,
        "Limit: each row read and written once": bandwidth / walk_bytes,
        "Stock CuPy operators, without the walks": stock_walks_per_second(xp, sampler, config),
        "The host's CPU engine": train("cpu", epoch=CPU_EPOCHS, eval_every=0)[0],
    }
    pairs = sampler.layout.pairs()[-1]
    rows: list[list[object]] = [
        [name, f"{rate:,.0f}", f"{rate * pairs:,.0f}", f"{fused / rate:.2f}"]
        for name, rate in rates.items()
    ]
    rows[0].append(f"{metrics['micro_f1']:.3f}" if "micro_f1" in metrics else "")
    return rows


class PhaseTimes(logging.Handler):
    """Adds up the seconds that the package logs at the end of each phase."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = defaultdict(float)

    def emit(self, record: logging.LogRecord) -> None:
        match record.levelno, record.args:
            case logging.DEBUG, (str(name), float(seconds)):
                self.seconds[name] += seconds


def phases_of_fast(dataset: Path, device: str) -> dict[str, float]:
    """From the file to the vectors, with an empty data cache. A phase may be inside another."""
    log, times = logging.getLogger("pgl_dist.progress"), PhaseTimes()
    log.addHandler(times)
    log.setLevel(logging.DEBUG)
    try:
        with tempfile.TemporaryDirectory() as folder, variable_restored("PGL_DIST_DATA"):
            os.environ["PGL_DIST_DATA"] = f"{folder}/cache"
            keys: dict[str, Any] = {"dataset": dataset, "engine": "fused", "eval_every": 0}
            began = time.perf_counter()
            pgl_dist.train("fast", device=device, output=f"{folder}/run", **keys)
            return {**times.seconds, "The whole job": time.perf_counter() - began}
    finally:
        log.removeHandler(times)
        log.setLevel(logging.NOTSET)


def compare_fast(graph: pgl_dist.Graph) -> list[list[object]]:
    with tempfile.TemporaryDirectory() as folder:
        dataset = Path(folder, "edges.csv")
        sources = np.repeat(np.arange(graph.num_nodes), graph.outdegree())
        once = sources < graph.neighbors
        edges = pa.table({"source": sources[once], "target": graph.neighbors[once]})
        csv.write_csv(edges, dataset)
        phases_of_fast(dataset, "gpu")  # compiles the kernels
        times = [phases_of_fast(dataset, device) for device in ("gpu", "cpu")]
    names = times[0] | times[1]
    return [[name, *(f"{one.get(name, 0):.2f}" for one in times)] for name in names]


def tables(xp: Any, nodes: int, blogcatalog: str | None, **keys: Any) -> Iterator[Table]:
    device = cuda.open_device()
    bandwidth = copy_bandwidth(device, min(2**30, nodes * 2**10))
    card = f"{device.card.name}, {bandwidth / 1e9:,.0f} GB/s"
    header = ["Step", "Walks a second", "Pairs a second", "Ours over this", "Micro-F1"]
    large = pgl_dist.generate_graph(nodes=nodes)
    where = f"{nodes:,} generated nodes on the {card}"
    yield f"`fast`, {where}", ["Phase", "GPU, s", "CPU, s"], compare_fast(large)
    rows = compare(xp, large, bandwidth, **{"epoch": LARGE_EPOCHS, "eval_every": 0, **keys})
    yield f"`deepwalk`, {where}", header, rows
    if blogcatalog:
        rows = compare(xp, pgl_dist.load_graph(blogcatalog), bandwidth)
        yield f"`deepwalk`, BlogCatalog on the {card}", header, rows


def rehearsal() -> Iterator[Table]:
    """The emulator is thousands of times slower than a card, so the graph is tiny."""
    import pytest

    emulator = import_module("tests.cuda.emulator")
    emulator.plug_in(pytest.MonkeyPatch(), emulator.EmulatedDevice())
    return tables(np, 200, None, epoch=1, embed_size=8, walk_len=6)


def main() -> None:
    bundled = ROOT / "gpu-bundle" / "graphs" / "BlogCatalog"
    blogcatalog = str(bundled) if bundled.is_dir() else "BlogCatalog"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blogcatalog", default=blogcatalog, help="Its name or folder.")
    parser.add_argument("--nodes", type=int, default=1_000_000, help="Of the generated graph.")
    parser.add_argument("--figures", type=Path, default=ROOT / "gpu-figures.md", help="To write.")
    parser.add_argument("--emulated", action="store_true", help="Rehearse without a card.")
    options = parser.parse_args()
    if options.emulated:
        results = rehearsal()
    elif obstacle := cuda.obstacle():
        raise SystemExit(f"This benchmark needs a GPU, but {obstacle}.")
    else:
        results = tables(import_module("cupy"), options.nodes, options.blogcatalog)
    with options.figures.open("w") as figures:
        for table in results:
            print_table(*table)
            with redirect_stdout(figures):
                print_table(*table)
    print(f"\nThese figures are in {options.figures}")


if __name__ == "__main__":
    main()
