"""An update: the run goes on training on the new triples, among a replay of its old ones."""

import logging
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from pgl_dist.data.triples.files import read_triples
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.knowledge.dataset import number_triples, without_repeats
from pgl_dist.models.knowledge.keys import TABLE_KEYS, KnowledgeConfig, keys_for_file
from pgl_dist.models.knowledge.model import Model
from pgl_dist.models.knowledge.replay import Replay
from pgl_dist.models.knowledge.rules import Rules
from pgl_dist.models.knowledge.step import SQUARES
from pgl_dist.models.knowledge.tables import ENTITY_TABLE, RELATION_TABLE
from pgl_dist.models.knowledge.trainer import KnowledgeTrainer
from pgl_dist.models.knowledge.triples import KnowledgeGraph, Triples
from pgl_dist.models.knowledge.warm_start import relation_numbers, stored_knowledge
from pgl_dist.runs.contents import DATA, RULES
from pgl_dist.runs.run import Run
from pgl_dist.runs.seen import inherited_seen
from pgl_dist.runs.update_job import Change, UpdateJob
from pgl_dist.sampling.keys import stream_key
from pgl_dist.storage.chunks import row_runs
from pgl_dist.training.beginning import train_update
from pgl_dist.training.trainer import StepReport

log = logging.getLogger(__name__)

_EPOCHS = 20


class UpdateTrainer(KnowledgeTrainer):
    """A fresh row's arcs weigh little. For the length of the update its Adagrad sums shrink to
    match, so it learns as fast as in a full run."""

    def __init__(
        self,
        keys: KnowledgeConfig,
        data: KnowledgeGraph,
        run: Run,
        old: KnowledgeGraph,
        replay: Replay,
    ) -> None:
        self._replay, self._earlier_rules = replay, Rules.read(run.file(RULES))
        self._earlier_numbers = relation_numbers(data, old)
        self._prepare(keys, data, inherited_seen(run.path), Group("cpu"), run, replay.weights)

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        self._scale_fresh_sums(self._replay.fresh_weight**2)
        for report in super().train(first_step):
            if self.should_stop:
                self._scale_fresh_sums(self._replay.fresh_weight**-2)
            yield report

    def _weighed_rules(self, model: Model) -> Rules:
        """As the full run weighed them, since the days' rows may use up its validation triples."""
        return self._counted_rules().weighed_as(self._earlier_rules, self._earlier_numbers)

    def _scale_fresh_sums(self, factor: float) -> None:
        for tables, table, rows in (
            (self._tables.entities, ENTITY_TABLE, self._replay.fresh_entities),
            (self._tables.relations, RELATION_TABLE, self._replay.fresh_relations),
        ):
            name = f"{table}.{SQUARES}"
            for run in row_runs(len(rows), 4 * self.config.embed_size):
                tables.write_rows(name, rows[run], factor * tables.read_rows(name, rows[run]))


def update_knowledge(run: Run, job: UpdateJob) -> Change:
    old = stored_knowledge(run)
    named = read_triples(job.rows, keys_for_file(job.keys), old.as_earlier())
    job.take_rows([named.heads, named.relations, named.tails], [named.weights])
    if (named.weights is None) != (old.train.weights is None):
        has, lacks = ("the run's", "these") if named.weights is None else ("these", "the run's")
        raise UserError(
            f"{job.where}: {has} triples have weights, and {lacks} have none. Give the same "
            "columns as the dataset had, and name them with columns= if need be."
        )
    entities, relations, (new,) = number_triples([named], old)
    old_rows = entities.rows_of(old.entities.values)
    numbers = old_rows, relations.rows_of(old.relations.values)
    train, valid, test = (part.renumbered(*numbers) for part in (old.train, old.valid, old.test))
    data = KnowledgeGraph(entities, relations, train, valid, test, old.drawn, old.layout)
    # A weight adds to that of the same triple, so with weights a repeat is news too.
    new = new.take(~new.are_in(data.facts)) if new.weights is None else new.without_zeros()
    if not len(new) and new.weights is not None:
        raise UserError(f"{job.where}: no triple has a weight above 0, so there is nothing to add.")
    if not len(new):
        raise UserError(f"{job.where}: the run has all of these triples. Give ones that are new.")
    data, new = _with_new_triples(data, new)

    # The new run's config trains a full run on the triples that it holds.
    fresh: dict[str, Any] = dict.fromkeys((*TABLE_KEYS, "init_from", "threads"))
    if data.drawn or not (len(data.valid) and len(data.test)):
        fresh["split_seed"] = run.config.split_seed or 0  # with which it draws those parts anew
    fresh |= {"dataset": str(job.folder.home / DATA), "resume": False, "device": "auto"}
    stored = KnowledgeConfig(**{**run.config, **fresh, "engine": "auto"})
    keys = stored.changed(
        output=str(job.folder.path),
        threads=job.threads,
        device="cpu",
        epoch=_EPOCHS,
        eval_every=_EPOCHS if stored.eval_every else 0,
        batch_size=None,
    )
    key = stream_key(keys.seed, "update", len(job.earlier))
    replay = Replay.of(data.facts, data.facts_of(new), key)
    train_update(job, UpdateTrainer(keys, data, run, old, replay), stored)
    detached = _count_detached(new, old_rows, len(entities))
    return Change(len(entities) - len(old.entities), len(old.train), len(new), detached)


def _with_new_triples(data: KnowledgeGraph, new: Triples) -> tuple[KnowledgeGraph, Triples]:
    """Also gives all that is newly trained on. A held-out triple that comes as a new one is no
    longer held out, and neither is a drawn one between the same two entities."""
    fresh, new_facts, held = [new], data.facts_of(new), {}
    for name in ("valid", "test"):
        part: Triples = getattr(data, name)
        repeats = part.are_in(new_facts)
        mirrors = np.isin(part.pairs(), new.pairs()) & ~repeats & (name in data.drawn)
        fresh.append(part.take(mirrors))
        held[name] = part.take(~(repeats | mirrors))
    train = Triples.joined([data.train, *fresh])
    data = replace(data, train=train, valid=held["valid"], test=held["test"])
    return without_repeats(data), Triples.of_facts(data.facts_of(*fresh))


def _count_detached(new: Triples, old_rows: np.ndarray, entities: int) -> int:
    """New entities that no path joins to an old one."""
    links = csr_array((np.ones(len(new), bool), (new.heads, new.tails)), (entities, entities))
    _, components = csgraph.connected_components(links, directed=False)
    return int(np.count_nonzero(~np.isin(components, components[old_rows])))
