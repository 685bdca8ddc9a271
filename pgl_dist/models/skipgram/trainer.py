"""The skip-gram trainer: a sampler's tiles go through an engine into sharded tables."""

import logging
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.data.load import load_dataset
from pgl_dist.devices.memory import limited_to
from pgl_dist.distributed.group import Group
from pgl_dist.evaluation import classification
from pgl_dist.evaluation.classification import class_matrix, classify, scored_rows
from pgl_dist.evaluation.held_out import HeldOut
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.checks import check_keys, check_walks, untrained_loss
from pgl_dist.models.skipgram.engines import make_engine, make_tables
from pgl_dist.models.skipgram.keys import ResolvedSkipGram, SkipGramConfig
from pgl_dist.models.skipgram.output_vectors import PlainVectors, Smoother
from pgl_dist.models.skipgram.room import check_sampler_room, choose_layout
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.models.skipgram.settings import (
    make_sampler,
    settle,
    settle_batch_size,
    settle_metapaths,
    settle_smoothing,
)
from pgl_dist.models.skipgram.tables import (
    CONTEXT_TABLE,
    NODE_TABLE,
    make_sharding,
    saved_table,
)
from pgl_dist.models.skipgram.untrained import lone_nodes, untrained_rows
from pgl_dist.models.skipgram.warm_start import rate_scale_tensors, warm_start
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.steps import count_steps
from pgl_dist.sampling.tiles import TileSampler
from pgl_dist.storage.chunks import RowArray
from pgl_dist.tables.dealt import DealtTables
from pgl_dist.tables.joined import JoinedRows
from pgl_dist.tables.store import block_name
from pgl_dist.training.trainer import Inputs, StepReport, Trainer, step_ranges

if TYPE_CHECKING:
    from pgl_dist.evaluation.links import LinkTest

log = logging.getLogger(__name__)


class SkipGramTrainer(Trainer):
    config: ResolvedSkipGram
    sample_unit = "walks"
    scores_last = True

    def __init__(self, keys: SkipGramConfig, inputs: Inputs, group: Group) -> None:
        config = settle(keys, group)
        if not config.resume:  # a run that has begun goes on as it began
            check_keys(config, inputs.typed_keys, inputs.loading_keys)
        self.engine, self.operators = config.engine, config.operators
        self._group, self._start = group, inputs.objects.get("init_from")
        with limited_to(config.memory_bytes):
            whole = group.first_on_each_host(lambda: load_dataset(config, inputs.graph))
        log.info("%s", whole)
        self.data = whole
        self.seen = inputs.seen(config, whole)
        self._held = inputs.held_out or HeldOut(whole, whole)
        if config.holds_edges_out or config.target_relation:
            from pgl_dist.evaluation.holdout import hold_out

            table = inputs.objects.get("test_edges")
            self._held = hold_out(whole, config, self.seen, inputs.held_out, table=table)
        self.test_edges = self._held.test.wanted if self._held.test else None
        self._graph = graph = self._held.trained_on
        self._lone = lone_nodes(graph)

        if keys.batch_size is None:
            config = settle_batch_size(config, graph, group.size)
        config = settle_metapaths(config, graph)
        check_sampler_room(graph)
        self._sampler = sampler = self._make_sampler(graph, config)
        if config.epoch and not config.resume:
            config = check_walks(graph, sampler, config, inputs.typed_keys)
        self.config = config = settle_smoothing(config)
        group.wait()
        self.untrained_loss = untrained_loss(config)
        # Smoothing makes good vectors even from tables whose loss has barely moved.
        self.loss_must_fall = not config.smooths
        self.steps_per_epoch = count_steps(len(sampler.starts), config.batch_size)

        layout, self.checkpoints_at_once = choose_layout(graph, sampler.layout, config, group)
        self.table_layout = asdict(layout)
        as_chosen = config.changed(sharding=layout.sharding) if group.size > 1 else config
        self._sharding = make_sharding(as_chosen, group)
        self._stores = make_tables(graph.num_nodes, config, self._sharding, layout)
        self._start_tables(config)
        rule = UpdateRule.of(config, self.steps_per_epoch)
        self._engine = make_engine(self._stores, sampler, rule, config, self._sharding)
        self._smoother = Smoother(graph, self._lone, config, layout)
        # These two are kept until the next step changes the tables.
        self._vectors: JoinedRows | None = None
        self._scores: dict[str, float] | None = None

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        # Hosts may differ in their threads, and all ranks must cut the steps alike.
        longest = min(self._group.gather_json(self._engine.steps_per_call))
        period = self._sharding.merge_period(self.steps_per_epoch)
        plan = step_ranges(self.config, self.steps_per_epoch, first_step, longest, period)
        with closing(self._engine.run(plan)) as reports:
            for report in reports:
                self._vectors = self._scores = None
                yield report
        if self.config.smooths and self._vectors is None:
            self._smoother.begin(self._plain_vectors())  # while the last checkpoint is written

    def evaluate(self) -> dict[str, Any]:
        if self._scores is None:
            self._scores = self._classify()
            if self._held.test:
                self._scores |= self._score_links(self._held.test)
        return self._scores

    def protocol(self) -> dict[str, str]:
        if "micro_f1" in (self._scores or {}):
            return self._held.protocol | {"labels": classification.PROTOCOL}
        return self._held.protocol

    def state_dict(self) -> Mapping[str, RowArray]:
        tensors: dict[str, RowArray] = {}
        for store in self._stores:
            tensors.update(store.tensors())
        if self._group.rank == 0:
            tensors.update(rate_scale_tensors(self._stores))
        return tensors

    def is_finite(self) -> bool:
        return all(store.is_finite() for store in self._stores)

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        for store in self._stores:
            if isinstance(store, DealtTables):
                store.skip_to(checkpoint.progress["step"])
            store.load(checkpoint.tensor)

    def persistables(self) -> Mapping[str, str]:
        """Beside LINE's second order, the first order's nodes are stored as their own contexts."""
        files = {}
        has_contexts = len(self._stores[-1].spec.names) > 1
        for store in self._stores:
            contexts = store.spec.names[-1]
            for block in store.spec.blocks:
                files[block_name(NODE_TABLE, block)] = block_name(NODE_TABLE, block)
                if has_contexts:
                    files[block_name(CONTEXT_TABLE, block)] = block_name(contexts, block)
        return files

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        plain, labels = self._last_plain_vectors(), self._graph.labels
        with ThreadPoolExecutor(1) as beside:  # so that no rank waits for rank 0's labels
            writing = beside.submit(folder.write_labels, None if self._group.rank else labels)
            vectors = self._smooth_last(plain, last) if self.config.smooths else plain
            self._vectors = vectors
            folder.write_shares(vectors.shape, vectors.shares(), self._group)
            folder.write_ids(self._graph.ids, self._group)
            writing.result()
        if self._held.test and self._group.rank == 0:
            from pgl_dist.evaluation.link_folder import write_links

            write_links(folder.path, self._held.test, self._held.known)
        return {} if self.config.eval_every == 0 else self.evaluate()

    def close(self) -> None:
        self._smoother.close()

    def _make_sampler(self, graph: Graph, config: ResolvedSkipGram) -> TileSampler:
        return make_sampler(graph, config)

    def _start_tables(self, config: ResolvedSkipGram) -> None:
        if config.init_from:
            warm_start(self._stores, self._graph, self._lone, config, self._start)

    def _plain_vectors(self) -> PlainVectors:
        untrained = untrained_rows(
            self._stores, self._graph, self._sampler, self._lone, self.config, self._group
        )
        nodes = self._tables()[0]
        return PlainVectors(nodes.own, nodes.shape, nodes.group, untrained)

    def _tables(self) -> list[JoinedRows]:
        """The node table and the context table, from all ranks."""
        shape = (self._graph.num_nodes, self.config.embed_size)
        nodes = [store.own_columns(NODE_TABLE) for store in self._stores]
        contexts = [store.own_columns(store.spec.names[-1]) for store in self._stores]
        return [JoinedRows(own, shape, self._group) for own in (nodes, contexts)]

    def _present_vectors(self) -> JoinedRows:
        if self._vectors is None:
            self._vectors = self._smoother.vectors(self._plain_vectors())
        return self._vectors

    def _last_plain_vectors(self) -> PlainVectors:
        plain = self._plain_vectors()
        count = np.count_nonzero(plain.untrained.all(axis=1))
        if count and self._group.rank == 0:
            log.warning(
                "No walk reached %s of the %s nodes, so their vectors are zeros.",
                f"{count:,}",
                f"{plain.shape[0]:,}",
            )
        return plain

    def _smooth_last(self, plain: PlainVectors, last: Checkpoint) -> JoinedRows:
        """Smoothing takes the place of the context table, and then that of the node table."""
        del self._engine, self._sampler
        if all(len(store.spec.names) > 1 for store in self._stores):
            self._keep_only([NODE_TABLE])
        else:  # it needs the node table's place at once, so it reads that from the checkpoint
            self._keep_only([])
            blocks = [store.own_blocks for store in self._stores]
            saved = [saved_table(last.path, NODE_TABLE, own, plain.shape[0]) for own in blocks]
            places = [place for place, _ in plain.own]
            plain = replace(plain, own=list(zip(places, saved, strict=True)))
        vectors = self._vectors or self._smoother.vectors(plain, lambda: self._keep_only([]))
        self._keep_only([])
        return vectors

    def _keep_only(self, names: list[str]) -> None:
        for store in self._stores:
            store.keep_only(names)

    def _classify(self) -> dict[str, float]:
        labels = self._graph.labels
        if labels is None or labels.numeric:  # only classes are scored
            return {}
        rows = scored_rows(self._graph.ids, labels, self.seen)
        if len(rows) < 2:
            return {}
        vectors = self._present_vectors().read(rows)
        return dict(self._group.on_first(lambda: classify(vectors, class_matrix(labels, rows))))

    def _score_links(self, test: "LinkTest") -> dict[str, float]:
        from pgl_dist.evaluation.links import link_metrics, warn_if_below_popularity
        from pgl_dist.models.skipgram.scorers import link_scorer

        graph, vectors = self._graph, self._present_vectors()
        scorer = link_scorer(self.config.model_dump(), graph, vectors, self._tables)
        scores = link_metrics(test, graph, vectors.read, scorer, self.config.threads)
        if self._group.rank == 0:
            warn_if_below_popularity(scores)
        return scores
