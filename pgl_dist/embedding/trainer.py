"""The skip-gram trainer: a sampler's tiles go through an engine into column-sharded tables."""

import logging
import time
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.data.load import load_dataset
from pgl_dist.distributed.group import Group
from pgl_dist.embedding.engines import make_engine
from pgl_dist.embedding.feed import TileFeed
from pgl_dist.embedding.rule import UpdateRule
from pgl_dist.embedding.tables import NODE_TABLE, Tables, block_name
from pgl_dist.embedding.warm_start import warm_start
from pgl_dist.errors import UserError
from pgl_dist.evaluation.classification import classify, scored_rows
from pgl_dist.graph.graph import Graph, fingerprint
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.tensor_file import row_runs
from pgl_dist.sampling.deepwalk import DeepWalkSampler, default_pool
from pgl_dist.training.trainer import Stretch, stretches

log = logging.getLogger(__name__)


def settle(config: SkipGramConfig, group: Group) -> SkipGramConfig:
    """Fills in the defaults that depend on other keys or on the ranks."""
    assert config.threads
    engine = config.engine
    if engine == "auto":
        engine = "program" if group.device == "gpu" else "fused"
    if engine == "fused" and group.device == "gpu":
        raise UserError("engine=fused runs on CPUs only. Set device=cpu, or engine=program.")
    parts = config.num_emb_part or min(config.embed_size, max(8, group.size))
    if parts < group.size and config.sharding == "columns":
        raise UserError(
            f"The tables have {parts} column blocks, which is too few for {group.size} ranks. Use "
            "fewer ranks, or raise num_emb_part (at most embed_size, and fixed once a run starts)."
        )
    settled = {
        "engine": engine,
        "num_emb_part": parts,
        "init_range": config.init_range or 0.5 / config.embed_size,
        "neg_pool": config.neg_pool or default_pool(config),
        "sample_workers": config.sample_workers or -(-config.threads // 8),
    }
    if config.sharding == "replicated":
        settled["merge_every"] = config.merge_every or -(-32768 // config.batch_size)
    return config.model_copy(update=settled)


class SkipGramTrainer:
    sample_unit = "walks"

    def __init__(self, config: SkipGramConfig, graph: Graph | None, group: Group) -> None:
        self.config = config = settle(config, group)
        self.engine = config.engine
        self._group = group
        self._graph = group.first_on_each_host(lambda: load_dataset(config, graph))
        log.info("%s", self._graph)
        self.fingerprint = fingerprint(self._graph)

        sampler = DeepWalkSampler(self._graph, config)
        self._feed = TileFeed(sampler, config.batch_size, config.seed, group)
        self.steps_per_epoch = self._feed.steps_per_epoch
        self._rule = UpdateRule.of(config, self.steps_per_epoch)
        self._tables = Tables(self._graph.num_nodes, config, group.rank, group.size)
        layout = sampler.layout
        self._pairs = np.array([w[:, : layout.walk_len].sum() for w in layout.all_weights()])
        if config.init_from:
            warm_start(
                self._tables, self._graph, config.init_from, config.embed_size, config.freeze
            )
        self._engine = make_engine(self._tables, layout, self._rule, config, group)
        self._scores: dict[str, Any] | None = None  # of the tables as they are now

    def train(self, first_step: int) -> Generator[Stretch, None, None]:
        longest = max(1, self._engine.tiles_a_call // self.config.batch_size)
        plan = stretches(self.config, self.steps_per_epoch, first_step, longest)
        # Every rank sees every walk, so each reports an equal part of the sums.
        part = 1 / self._group.size
        with closing(self._feed.stream(plan)) as stream:
            asked = time.perf_counter()
            for steps, tiles in stream:
                given = time.perf_counter()
                loss = self._engine.train(tiles, self._rule.rates(steps))
                self._scores = None
                yield Stretch(
                    len(steps),
                    {"loss": (loss * part, float(self._pairs[tiles.shapes].sum()) * part)},
                    {"samples": len(tiles) * part},
                    {"sample": given - asked, "step": time.perf_counter() - given},
                )
                asked = time.perf_counter()

    def evaluate(self) -> dict[str, Any]:
        labels = self._graph.labels
        if labels is None or len(rows := scored_rows(self._graph.ids, labels)) < 2:
            return {}
        if self._scores is None:
            self._engine.to_host()
            vectors = np.zeros((len(rows), self.config.embed_size), np.float32)
            vectors[:, self._tables.columns] = self._tables.node.values[rows]
            self._group.wait()
            if self.config.sharding == "columns":
                self._group.all_reduce(vectors)
            self._scores = self._group.on_first(lambda: classify(vectors, labels.indicators(rows)))
        return self._scores

    def state_dict(self) -> Mapping[str, np.ndarray]:
        self._engine.to_host()
        return self._tables.views_by_block(own=True)

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        for name, view in self._tables.views_by_block().items():
            checkpoint.tensor(name).read_into(view)
        self._engine.from_host()

    def persistables(self) -> Mapping[str, str]:
        return {name: name for table in self._tables.distinct for name in self._blocks(table.name)}

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        if self._group.rank == 0:
            folder.write_nodes(self._graph.ids, self._graph.labels)
            blocks = [last.tensor(name) for name in self._blocks(NODE_TABLE)]
            shape = (self._graph.num_nodes, self.config.embed_size)
            runs = row_runs(shape[0], 4 * shape[1])
            folder.write_embeddings(
                shape, (np.hstack([b.read(run) for b in blocks]) for run in runs)
            )
        return {} if self.config.eval_every == 0 else self.evaluate()

    def close(self) -> None:
        """The sampler's thread ends with `train`, and nothing else is held open."""

    def _blocks(self, table: str) -> list[str]:
        return [block_name(table, block) for block in range(self.config.num_emb_part or 0)]
