"""What a step of the static program costs, on a GPU if Paddle sees one and else on the CPU."""

import tempfile
import time
from typing import Any

import numpy as np

import pgl_dist
from benchmarks.measure import print_table
from pgl_dist.devices.choose import choose_device
from pgl_dist.devices.process import own_process
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.engines import make_tables
from pgl_dist.models.skipgram.feed import EpochOrder, TileFeed
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.program_step import ProgramStep
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
from pgl_dist.models.skipgram.settings import settle
from pgl_dist.models.skipgram.tables import make_sharding
from pgl_dist.tables.store import TableStore

BATCH = 512


def copied_bytes(feed: dict[str, Any]) -> int:
    """The Executor copies arrays, and takes a tensor as it is."""
    return sum(value.nbytes for value in feed.values() if isinstance(value, np.ndarray))


def main() -> None:
    own_process()  # so that malloc is tuned as under the command line
    graph, group = pgl_dist.load_graph("BlogCatalog"), Group(choose_device("auto"))
    config = settle(SkipGramConfig(engine="program", batch_size=BATCH, threads=1), group)
    sampler = DeepWalkSampler(graph, config)
    sharding = make_sharding(config, group)
    (tables,) = make_tables(graph.num_nodes, config, sharding)
    assert isinstance(tables, TableStore)
    engine = ProgramStep(tables, sampler.layout, config, sharding)
    feed = TileFeed(sampler, EpochOrder(sampler.starts, 0, sharding), group)

    steps = feed.order.steps_per_epoch
    plan = (range(epoch * steps, (epoch + 1) * steps) for epoch in range(20))
    fed: list[int] = []
    began = time.process_time()
    for _, tiles in feed.stream(plan):
        feeds = (engine.program.feed(batch, 0.0) or {} for batch in tiles.batches(BATCH))
        fed += map(copied_bytes, feeds)
    sampled = 20 * graph.num_nodes / (time.process_time() - began)

    with tempfile.TemporaryDirectory() as folder:
        epochs = 80 if group.device == "gpu" else 3
        run = pgl_dist.train("deepwalk_distributed", graph, epoch=epochs, output=f"{folder}/run")
        trained = graph.num_nodes / np.median(run.result["epoch_seconds"])
        score = run.metrics["micro_f1"]
    rows: list[list[object]] = [
        [
            "Operators in a step, feeds and constants included",
            len(engine.program.main.global_block().ops),
        ],
        ["Bytes fed in a step", f"{np.median(fed):,.0f}"],
        ["Walks a second that one core samples and makes into feeds", f"{sampled:,.0f}"],
        [
            f"Walks a second that the program trains on the {group.device.upper()}",
            f"{trained:,.0f}",
        ],
        [f"Micro-F1 after {epochs} epochs", score],
    ]
    print_table(f"BlogCatalog, batches of {BATCH} walks", ["Figure", "Value"], rows)


if __name__ == "__main__":
    main()
