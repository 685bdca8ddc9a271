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
from pgl_dist.embedding.footprint import check_footprint
from pgl_dist.embedding.replicated import ReplicatedEngine
from pgl_dist.embedding.rule import UpdateRule
from pgl_dist.embedding.settings import make_sampler, settle, settle_metapaths, table_plan
from pgl_dist.embedding.tables import CONTEXT_TABLE, NODE_TABLE, Tables, block_name
from pgl_dist.embedding.vectors import Vectors, unchanged, unit_halves
from pgl_dist.embedding.warm_start import warm_start
from pgl_dist.evaluation.classification import classify, scored_rows
from pgl_dist.evaluation.holdout import LinkTest, hold_out
from pgl_dist.evaluation.link_folder import write_links
from pgl_dist.evaluation.links import predict_links
from pgl_dist.graph.graph import Graph, fingerprint
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.storage.tensor_file import row_runs
from pgl_dist.training.trainer import StepReport, step_ranges

log = logging.getLogger(__name__)


class SkipGramTrainer:
    sample_unit = "walks"

    def __init__(self, config: SkipGramConfig, graph: Graph | None, group: Group) -> None:
        config = settle(config, group)
        self.engine = config.engine
        self._group = group
        self._graph = group.first_on_each_host(lambda: load_dataset(config, graph))
        log.info("%s", self._graph)
        self.fingerprint = fingerprint(self._graph)
        self._links: LinkTest | None = None
        if config.holdout:
            self._graph, self._links = hold_out(self._graph, config.holdout, config.seed)
            log.info("holdout: training sees %s edges.", f"{self._graph.num_edges:,}")
            group.wait()
        self.config = config = settle_metapaths(config, self._graph)

        sampler = make_sampler(self._graph, config)
        self._feed = TileFeed(sampler, config.batch_size, config.seed, group)
        self.steps_per_epoch = self._feed.steps_per_epoch
        self._rule = UpdateRule.of(config, self.steps_per_epoch)
        layout, plan = sampler.layout, table_plan(config)
        pairs = [weights[:, : layout.walk_len].sum() for weights in layout.all_weights()]
        self._pairs = np.array(pairs) * len(plan)
        check_footprint(self._graph.num_nodes, layout, config, group)
        self._tables = [
            Tables(self._graph.num_nodes, keys, group.rank, group.size, span) for span, keys in plan
        ]
        if config.init_from:
            warm_start(self._tables, self._graph, config)
        self._engines = [
            make_engine(tables, layout, self._rule, keys, group)
            for tables, (_, keys) in zip(self._tables, plan, strict=True)
        ]
        self._shape = (self._graph.num_nodes, config.embed_size)
        self._join = unit_halves if config.joins_orders else unchanged
        # Both are those of the tables as they are now.
        self._vectors: Vectors | None = None
        self._scores: dict[str, Any] | None = None

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        longest = max(1, self._engines[0].tiles_a_call // self.config.batch_size)
        replicas = [engine for engine in self._engines if isinstance(engine, ReplicatedEngine)]
        period = (replicas and self.config.merge_every) or self.steps_per_epoch
        plan = step_ranges(self.config, self.steps_per_epoch, first_step, longest, period)
        # Every rank sees every walk, so each reports an equal part of the counts.
        part = 1 / self._group.size
        with closing(self._feed.stream(plan)) as stream:
            asked = time.perf_counter()
            for steps, tiles in stream:
                given = time.perf_counter()
                rates = self._rule.rates(steps)
                loss = sum(engine.train(tiles, rates) for engine in self._engines)
                merging = steps.stop % self.steps_per_epoch % period == 0
                for replica in replicas if merging else []:
                    replica.merge()
                self._vectors = self._scores = None
                yield StepReport(
                    len(steps),
                    {"loss": (loss, float(self._pairs[tiles.shapes].sum()) * part)},
                    {"samples": len(tiles) * part},
                    {"sample": given - asked, "step": time.perf_counter() - given},
                    can_save=merging or not replicas,
                )
                asked = time.perf_counter()

    def evaluate(self) -> dict[str, Any]:
        if self._scores is None:
            self._scores = self._classify()
            if self._links:
                self._scores |= predict_links(self._current().read, self._links)
        return self._scores

    def state_dict(self) -> Mapping[str, np.ndarray]:
        self._to_host()
        return {n: view for t in self._tables for n, view in t.views_by_block(own=True).items()}

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        for tables, engine in zip(self._tables, self._engines, strict=True):
            for name, view in tables.views_by_block().items():
                checkpoint.tensor(name).read_into(view)
            engine.from_host()

    def persistables(self) -> Mapping[str, str]:
        """Beside LINE's second order, the first order's nodes are stored as their own contexts."""
        files = {}
        for tables in self._tables:
            for block in tables.span:
                files[block_name(NODE_TABLE, block)] = block_name(NODE_TABLE, block)
                if len(self._tables[-1].distinct) > 1:
                    files[block_name(CONTEXT_TABLE, block)] = block_name(tables.context.name, block)
        return files

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        runs = row_runs(self._shape[0], 4 * self._shape[1])
        if self.config.propagate:
            pieces = map(self._current().read, runs)
        else:  # the checkpoint has every rank's columns, so nothing need be sent
            numbers = range(self.config.num_emb_part or 0)
            blocks = [last.tensor(block_name(NODE_TABLE, number)) for number in numbers]
            pieces = map(self._join, (np.hstack([b.read(run) for b in blocks]) for run in runs))
        if self._group.rank == 0:
            folder.write_embeddings(self._shape, pieces)
            folder.write_nodes(self._graph.ids, self._graph.labels)
            if self._links:
                write_links(folder.path, self._links, self._graph)
        elif self.config.propagate:
            for _ in pieces:  # each read is a collective
                pass
        return {} if self.config.eval_every == 0 else self.evaluate()

    def close(self) -> None:
        """The sampler's thread ends with `train`, and nothing else is held open."""

    def _classify(self) -> dict[str, Any]:
        labels = self._graph.labels
        if labels is None or len(rows := scored_rows(self._graph.ids, labels)) < 2:
            return {}
        vectors = self._current().read(rows)
        return dict(self._group.on_first(lambda: classify(vectors, labels.indicators(rows))))

    def _current(self) -> Vectors:
        if self._vectors is None:
            self._to_host()
            own = [tables.own_columns() for tables in self._tables]
            self._vectors = Vectors(own, self._shape, self._group, self._join)
            if self.config.propagate:
                from pgl_dist.embedding.propagation import propagate

                self._vectors = propagate(self._vectors, self._graph, self.config.threads or 1)
        return self._vectors

    def _to_host(self) -> None:
        for engine in self._engines:
            engine.to_host()
