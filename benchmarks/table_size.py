"""Shows that a step costs what its batch costs, and that a rank holds its share of the tables."""

import statistics
import tempfile
import time

import numpy as np

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table
from pgl_dist.devices.process import own_process
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.program_step import ProgramStep
from pgl_dist.models.skipgram.settings import settle
from pgl_dist.models.skipgram.tables import make_sharding, make_store, model_parts
from pgl_dist.sampling.tiles import Tiles, window_layout
from pgl_dist.tables.host import HostTables

BATCH, STEPS = 512, 12


def step_ms(rows: int, optimizer: str) -> list[float]:
    """With the fused operators, and with the stock ones."""
    group = Group("cpu")
    keys = {"engine": "program", "optimizer": optimizer, "batch_size": BATCH, "threads": 2}
    config = settle(SkipGramConfig.model_validate(keys), group)
    sharding = make_sharding(config, group)
    tables = make_store(HostTables, rows, config, sharding, model_parts(config)[0])
    for array in tables.arrays.values():
        array[::8] += 0  # the first touch of a page is not part of a step
    layout = window_layout(40, 10, 16, 5)
    configs = (config.changed(stock_operators=stock) for stock in (False, True))
    return [median_ms(ProgramStep(tables, layout, each, sharding), rows) for each in configs]


def median_ms(engine: ProgramStep, rows: int) -> float:
    random, seconds = np.random.default_rng(0), []
    for _ in range(STEPS):
        nodes = random.integers(rows, size=(BATCH, 56), dtype=np.int32)
        began = time.perf_counter()
        tiles = Tiles(nodes, np.full(BATCH, 40, np.int32))
        engine.train(tiles, np.array([0.01], np.float32), np.zeros(1, np.uint64))
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def peak_mb(nodes: int, ranks: int) -> float:
    """Of the largest rank, on short walks: the tables are what matters here."""
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"dataset=generated:nodes={nodes},edges={nodes}", "epoch=1", "eval_every=0"]
        keys += ["walk_len=2", "neg_pool=4", f"output={folder}/run"]
        measure([*PGL_DIST, "train", "deepwalk_distributed", *keys, f"--ranks={ranks}"])
        return float(max(pgl_dist.load_run(f"{folder}/run").result["peak_rss_mb"]))


def main() -> None:
    own_process()  # so that malloc is tuned as under the command line
    sizes = (200_000, 2_000_000)
    rows = []
    for optimizer in ("sgd", "adagrad", "adam"):
        by_size = [step_ms(size, optimizer) for size in sizes]
        for operators, small, large in zip(("fused", "stock"), *by_size, strict=True):
            figures = [f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"]
            rows.append([optimizer, operators, *figures])
    header = ["Optimizer", "Operators", "ms at 200k rows", "ms at 2M rows", "Ratio"]
    print_table(f"A step of the program on {BATCH} walks", header, rows)

    rows = []
    for ranks in (1, 2):
        small, large = (peak_mb(size, ranks) for size in sizes)
        grown = (large - small) * 2**20 / (sizes[1] - sizes[0])
        rows.append([str(ranks), f"{small:.0f}", f"{large:.0f}", f"{grown:.0f}"])
    header = ["Ranks", "MB at 200k rows", "MB at 2M rows", "Bytes a row"]
    print_table("Peak memory of a rank; both tables together take 1,024 bytes a row", header, rows)


if __name__ == "__main__":
    main()
