"""The skip-gram trainer: a sampler's tiles go through an engine into column-sharded tables."""

import logging
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from pgl_dist.data.load import load_dataset
from pgl_dist.distributed.group import Group
from pgl_dist.evaluation.classification import class_matrix, classify, scored_rows
from pgl_dist.evaluation.holdout import LinkTest
from pgl_dist.evaluation.link_folder import write_links
from pgl_dist.evaluation.links import link_metrics
from pgl_dist.evaluation.recall import warn_if_below_popularity
from pgl_dist.evaluation.split import split_edges
from pgl_dist.models.skipgram.checks import check_job, untrained_loss
from pgl_dist.models.skipgram.engines import make_engine, make_tables
from pgl_dist.models.skipgram.keys import ResolvedSkipGram, SkipGramConfig
from pgl_dist.models.skipgram.output_vectors import OutputVectors
from pgl_dist.models.skipgram.room import check_room, check_sampler_room
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.models.skipgram.saved_columns import SavedColumns
from pgl_dist.models.skipgram.scorers import skipgram_scorer, smoothed_scorer
from pgl_dist.models.skipgram.settings import (
    make_sampler,
    settle,
    settle_metapaths,
    settle_smoothing,
)
from pgl_dist.models.skipgram.tables import CONTEXT_TABLE, NODE_TABLE, context_table, make_sharding
from pgl_dist.models.skipgram.vectors import Vectors, unchanged, unit_halves
from pgl_dist.models.skipgram.warm_start import rate_scale_tensors, warm_start
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.steps import count_steps
from pgl_dist.storage.chunks import RowArray, row_runs
from pgl_dist.tables.store import ALL, block_name
from pgl_dist.training.trainer import Inputs, StepReport, Trainer, step_ranges

log = logging.getLogger(__name__)


class SkipGramTrainer(Trainer):
    config: ResolvedSkipGram
    sample_unit = "walks"
    scores_last = True

    def __init__(self, keys: SkipGramConfig, inputs: Inputs, group: Group) -> None:
        config = settle(keys, group)
        self.engine = config.engine
        self._group, self._sharding = group, make_sharding(config, group)
        whole = group.first_on_each_host(lambda: load_dataset(config, inputs.graph))
        log.info("%s", whole)
        self.data = whole
        self.seen = inputs.seen(config, whole)
        self._graph, self._links = split_edges(whole, config)
        self.test_edges = self._links.wanted if self._links else None
        group.wait()
        self.config = config = settle_smoothing(settle_metapaths(config, self._graph), self._graph)

        check_sampler_room(self._graph)
        sampler = make_sampler(self._graph, config)
        check_job(self._graph, sampler, config, group)
        self.untrained_loss = untrained_loss(config)
        self.steps_per_epoch = count_steps(len(sampler.starts), config.batch_size)
        check_room(self._graph, sampler.layout, config, self._sharding)
        self._tables = make_tables(self._graph.num_nodes, config, self._sharding)
        if config.init_from:
            warm_start(self._tables, self._graph, config)
        rule = UpdateRule.of(config, self.steps_per_epoch)
        self._engine = make_engine(self._tables, sampler, rule, config, self._sharding)
        self._shape = (self._graph.num_nodes, config.embed_size)
        self._join = unit_halves if config.joins_orders else unchanged
        own = [tables.own_columns(NODE_TABLE) for tables in self._tables]
        plain = Vectors(own, self._shape, group, self._join)
        self._vectors = OutputVectors(plain, self._graph, config, group)
        # Kept from one evaluation until the next step changes the tables.
        self._scores: dict[str, Any] | None = None

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        longest = max(1, self._engine.tiles_per_call // self.config.batch_size)
        period = self._sharding.merge_period(self.steps_per_epoch)
        plan = step_ranges(self.config, self.steps_per_epoch, first_step, longest, period)
        with closing(self._engine.run(plan)) as reports:
            for report in reports:
                self._vectors.forget()
                self._scores = None
                yield report
        self._vectors.begin()  # while the loop writes the last checkpoint

    def evaluate(self) -> dict[str, Any]:
        if self._scores is None:
            self._scores = self._classify()
            if self._links:
                self._scores |= self._score_links(self._links)
        return self._scores

    def state_dict(self) -> Mapping[str, RowArray]:
        blocks = (item for t in self._tables for item in t.views_by_block(own=True).items())
        views = {name: view.as_stored() for name, view in blocks}
        return {**views, **(rate_scale_tensors(self._tables) if self._group.rank == 0 else {})}

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        for tables in self._tables:
            for name, view in tables.views_by_block().items():
                checkpoint.tensor(name).read_into(view)

    def persistables(self) -> Mapping[str, str]:
        """Beside LINE's second order, the first order's nodes are stored as their own contexts."""
        files = {}
        for tables in self._tables:
            for block in tables.spec.blocks:
                files[block_name(NODE_TABLE, block)] = block_name(NODE_TABLE, block)
                if len(self._tables[-1].tables) > 1:
                    files[block_name(CONTEXT_TABLE, block)] = block_name(
                        context_table(tables).name, block
                    )
        return files

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        runs = row_runs(self._shape[0], 4 * self._shape[1])
        if self.config.smooths:
            self._give_up_tables(last)
        if self.config.propagate:
            vectors = self._vectors.get()
        else:  # the checkpoint has every rank's columns, so nothing need be sent
            whole = (ALL, SavedColumns(last, range(self.config.num_emb_part)))
            vectors = Vectors([whole], self._shape, Group("cpu"), self._join)
        pieces = map(vectors.read, runs)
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
        self._vectors.close()

    def _give_up_tables(self, last: Checkpoint) -> None:
        """Smoothing takes over their memory, and reads their values from the checkpoint."""
        own = [
            (t.own_columns(NODE_TABLE)[0], SavedColumns(last, t.own_blocks)) for t in self._tables
        ]
        self._vectors.read_from(Vectors(own, self._shape, self._group, self._join))
        del self._engine, self._tables

    def _classify(self) -> dict[str, Any]:
        labels = self._graph.labels
        if labels is not None and labels.numeric:  # only classes are scored
            return {}
        if labels is None or len(rows := scored_rows(self._graph.ids, labels)) < 2:
            return {}
        vectors = self._vectors.get().read(rows)
        return dict(self._group.on_first(lambda: classify(vectors, class_matrix(labels, rows))))

    def _score_links(self, test: LinkTest) -> dict[str, float]:
        config = self.config
        if config.smooths:
            scorer = smoothed_scorer(self._vectors.get().read, self._graph)
        else:
            own = [(tables, *tables.own_columns(NODE_TABLE)) for tables in self._tables]
            nodes = [(place, view) for _, place, view in own]
            contexts = [
                (place, replace(view, name=context_table(t).name)) for t, place, view in own
            ]
            read = [Vectors(table, self._shape, self._group).read for table in (nodes, contexts)]
            scorer = skipgram_scorer(read[0], read[1], self._graph, config.model_dump())
        scores = link_metrics(test, self._graph, self._vectors.get().read, scorer, config.threads)
        if self._group.rank == 0:
            warn_if_below_popularity(scores)
        return scores
