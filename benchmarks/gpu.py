"""The `deepwalk` recipe on one GPU, beside the bandwidth limit, stock operators and the CPU.

It needs CuPy, and neither Paddle nor a network.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pgl_dist
from benchmarks.measure import print_table
from benchmarks.stock_step import StockStep
from pgl_dist.devices import cuda
from pgl_dist.devices.device import Device
from pgl_dist.models.skipgram.cuda.tile_plan import batches_per_step
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler

CPU_EPOCHS, LARGE_EPOCHS, STOCK_STEPS = 2, 10, 20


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
    size = batches_per_step(graph.num_nodes, sampler.layout, config) * config.batch_size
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


def default_blogcatalog() -> str:
    """A folder of test graphs comes before the named dataset, which may need a download."""
    beside_the_clone = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("PGL_DIST_TEST_DATA", beside_the_clone), "blogcatalog")
    return str(folder) if folder.is_dir() else "BlogCatalog"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blogcatalog", default=default_blogcatalog(), help="Its name or folder.")
    parser.add_argument("--nodes", type=int, default=1_000_000, help="Of the generated graph.")
    options = parser.parse_args()
    if obstacle := cuda.obstacle():
        raise SystemExit(f"This benchmark needs a GPU, but {obstacle}.")
    import cupy

    device = cuda.open_device()
    bandwidth = copy_bandwidth(device, 2**30)
    card = f"{device.card.name}, {bandwidth / 1e9:,.0f} GB/s"
    header = ["Step", "Walks a second", "Pairs a second", "Ours over this", "Micro-F1"]
    large = pgl_dist.generate_graph(nodes=options.nodes)
    rows = compare(cupy, large, bandwidth, epoch=LARGE_EPOCHS, eval_every=0)
    print_table(f"{options.nodes:,} generated nodes on the {card}", header, rows)
    try:
        blogcatalog = pgl_dist.load_graph(options.blogcatalog)
    except (pgl_dist.UserError, ImportError) as error:
        print(f"\nBlogCatalog is left out: {error}\nGive its folder as --blogcatalog.")
        return
    print_table(f"BlogCatalog on the {card}", header, compare(cupy, blogcatalog, bandwidth))


if __name__ == "__main__":
    main()
