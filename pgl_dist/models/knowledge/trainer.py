"""The trainer of knowledge graphs: tune, train the vectors, weigh the rules, and test."""

import logging
from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgl_dist.devices.memory import limited_to
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.graph import open_graph
from pgl_dist.models.knowledge.dataset import load_knowledge, most_held_out
from pgl_dist.models.knowledge.evaluation import PROTOCOL, Validation, score_test
from pgl_dist.models.knowledge.keys import KnowledgeConfig, ResolvedKnowledge
from pgl_dist.models.knowledge.learner import Choice, Course, Learner, count_queries
from pgl_dist.models.knowledge.model import Model
from pgl_dist.models.knowledge.rules import WEIGHINGS, Rules
from pgl_dist.models.knowledge.schedule import Schedule
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.settings import choose_room, settle, with_tuning
from pgl_dist.models.knowledge.tables import ENTITY_TABLE, RELATION_TABLE, make_engine
from pgl_dist.models.knowledge.triples import KnowledgeGraph
from pgl_dist.models.knowledge.warm_start import (
    held_out_as,
    keys_like,
    start_from,
    without_seen,
)
from pgl_dist.progress import phase
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.contents import DATA, RULES
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.run import Run, load_run
from pgl_dist.runs.scores import write_relation_scores
from pgl_dist.runs.seen import inherited_seen, seen_by
from pgl_dist.sampling.keys import generator
from pgl_dist.sampling.steps import count_steps
from pgl_dist.storage.chunks import RowArray, Rows
from pgl_dist.storage.vector_file import VectorFile
from pgl_dist.tables.store import block_name
from pgl_dist.training.resuming import resumes_from_checkpoint
from pgl_dist.training.trainer import Inputs, StepReport, Trainer, step_ranges

log = logging.getLogger(__name__)

_STEPS_A_REPORT = 32
_MOST_VALID = 2000  # of the triples that are scored between epochs
_FEWEST_VALID = 100  # queries, for a score to end training or to refuse a model
_SCHEDULE = "schedule"
# Of some query's scores. A trained model's deviate by about 1 to 100.
_LEAST_SPREAD, _MOST_SPREAD = 0.05, 1e4


class KnowledgeTrainer(Trainer):
    config: ResolvedKnowledge
    sample_unit = "triples"

    def __init__(self, keys: KnowledgeConfig, inputs: Inputs, group: Group) -> None:
        if "init_from" in inputs.objects:
            raise UserError("init_from: vectors alone have no relations. Give a run.")
        with limited_to(keys.memory_bytes):
            data = load_knowledge(keys, inputs.objects.get("dataset"))
        source, seen = None, Seen()
        if keys.init_from and resumes_from_checkpoint(keys):
            seen = inherited_seen(inputs.folder.path)
            began_with = KnowledgeGraph.of_graph(open_graph(inputs.folder.path / DATA))
            data = held_out_as(data, began_with)
        elif keys.init_from:
            source = load_run(keys.init_from)
            keys, seen = keys_like(keys, source), seen_by(source)
            data = without_seen(data, source)
        self._prepare(keys, data, seen, group, source)

    def _prepare(
        self,
        keys: KnowledgeConfig,
        data: KnowledgeGraph,
        seen: Seen,
        group: Group,
        source: Run | None,
        choice: Choice | None = None,
    ) -> None:
        log.info("%s", data)
        self._data, self._group, self.seen = data, group, seen
        self.data = data.as_graph()
        self.test_edges = np.array([len(data.train), len(data.valid)])  # where the parts begin
        queries = count_queries(data.facts, choice(0) > 0 if choice else None)
        config = settle(keys, data, queries, group)
        self.steps_per_epoch = count_steps(queries, config.batch_size)
        room = choose_room(config, data, self.steps_per_epoch, group)
        self.config = config = with_tuning(config, keys, data, room, group)
        self.engine = config.engine
        self.table_layout = {"sharding": "rows", "turns": room.turns, "on_disk": bool(room.disk)}

        course = Course(
            MODELS[config.model],
            config.embed_size,
            config.penalty,
            config.neg_pool,
            self.steps_per_epoch,
            config.seed,
            config.num_emb_part,
        )
        engine = make_engine(config.engine, group)
        self._learner = Learner(data.facts, course, group, config.threads, engine, room, choice)
        self._tables = self._learner.tables
        if source:
            start_from(self._tables, data, source)
        self._schedule = Schedule(config.learning_rate, 0, config.epoch * self.steps_per_epoch)
        self._known = data.facts_of(data.train, data.valid)
        self._validation = Validation(data.valid, self._known, _MOST_VALID, config.seed)
        self._step = 0
        self._valid_mrr: float | None = None  # at this step

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        for steps in step_ranges(self.config, self.steps_per_epoch, first_step, _STEPS_A_REPORT):
            report = self._learner.train(steps, self._schedule.rate)
            self._step, self._valid_mrr = steps.stop, None
            yield report

    @property
    def should_stop(self) -> bool:
        return self._step >= self._schedule.end

    def evaluate(self) -> dict[str, Any]:
        if not len(self._validation):
            return {}
        mrr = self._validation.mrr(self._model(self._tables.entity_vectors()), self._group)
        if len(self._validation) >= _FEWEST_VALID:
            self._schedule.note(mrr, self._step, self.steps_per_epoch, self.config.patience)
            self._valid_mrr = mrr
        return {"valid_mrr": round(mrr, 4)}

    def protocol(self) -> dict[str, str]:
        parts = " and ".join(self._data.drawn)
        drawn = f" The {parts} triples were drawn by their pair of entities." if parts else ""
        return {"triples": PROTOCOL + drawn}

    def state_dict(self) -> Mapping[str, RowArray]:
        tensors: dict[str, RowArray] = dict(self._tables.entities.tensors())
        if self._group.rank == 0:
            tensors |= self._tables.relations.tensors()
            tensors[_SCHEDULE] = self._schedule.as_tensor()
        return tensors

    def is_finite(self) -> bool:
        return self._tables.entities.is_finite() and self._tables.relations.is_finite()

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        self._step = checkpoint.progress["step"]
        self._schedule = Schedule.of_tensor(checkpoint.tensor(_SCHEDULE).read())
        self._learner.skip_to(self._step)
        self._tables.entities.load(checkpoint.tensor)
        self._tables.relations.load(checkpoint.tensor)

    def persistables(self) -> Mapping[str, str]:
        blocks = [block_name(ENTITY_TABLE, block) for block in range(self.config.num_emb_part)]
        tables = [*blocks, block_name(RELATION_TABLE, 0)]
        return {name: name for table in tables for name in (table, f"{table}.squares")}

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        data, group, vectors = self._data, self._group, self._tables.entity_vectors()
        self._refuse_collapse(vectors)
        folder.write_shares(vectors.shape, vectors.shares(), group)
        folder.write_ids(data.entities, group)
        group.wait()
        model = self._model(VectorFile(folder.path / "embeddings.npy"))
        del self._learner
        self._tables.entities.keep_only([])
        unseen = np.count_nonzero(np.diff(data.facts.offsets) == 0)
        if unseen and group.rank == 0:
            log.warning(
                "%s of the entities are in no training triple, so this run has not trained them.",
                f"{unseen:,}",
            )
        if self.config.rules:
            model = replace(model, rules=self._weighed_rules(model))
        group.on_first(lambda: model.rules.write(folder.path / RULES))
        if not (self.config.eval_every and len(data.test)):
            return {}
        del self._known, self._validation
        metrics, by_relation = score_test(model, data, group)
        group.on_first(lambda: write_relation_scores(folder.path, by_relation))
        return metrics

    def _model(self, entities: Rows) -> Model:
        facts, config = self._data.facts, self.config
        relations = self._tables.relation_vectors()
        rules = Rules.none(facts)
        return Model(MODELS[config.model], entities, relations, facts, rules, config.threads)

    def _counted_rules(self) -> Rules:
        config = self.config
        with phase("Counting path rules"):
            return Rules.counted(self._data.facts, config.seed, self._group, config.threads)

    def _weighed_rules(self, model: Model) -> Rules:
        data, config = self._data, self.config
        if not len(data.valid):
            log.info("The run has no rules, since no validation triple can weigh them.")
            return model.rules
        rules = self._counted_rules()
        most = 2 * most_held_out(len(data.entities))
        arcs = data.valid.sample(most, generator(config.seed, "rules")).arcs()
        ranks = replace(model, rules=rules).ranks(arcs, self._known, self._group, WEIGHINGS)
        rules = rules.weighed(arcs.relations, ranks)
        helped = len(np.unique(rules.paths[:, 0] // 2))
        log.info("Validation keeps %s path rules, for %s relations.", len(rules.paths), helped)
        return rules

    def _refuse_collapse(self, vectors: Rows) -> None:
        if not self._step:
            return
        data, scoring = self._data, MODELS[self.config.model]
        arcs = data.train.sample(256, generator(self.config.seed, "collapse")).arcs()
        heads, relations = vectors.read(arcs.heads), self._tables.relation_vectors()
        queries = scoring.queries(heads, relations[arcs.relations])
        spread = np.std(queries @ scoring.candidates(heads).T, axis=1).max()
        has_wrong_answers = data.facts.count(arcs.heads, arcs.relations).min() < len(data.entities)
        best, last = self._schedule.best_mrr, self._valid_mrr
        if last is None and self._schedule.stalls:  # the job has resumed after its last evaluation
            last = self._validation.mrr(self._model(vectors), self._group)
        if spread < _LEAST_SPREAD and has_wrong_answers:
            problem = "The model has collapsed: it scores all entities alike"
        elif spread > _MOST_SPREAD:
            problem = f"The model has diverged: its scores deviate by {spread:.2g}"
        elif last is not None and last < best / 2 - 0.05:
            problem = f"The validation MRR has collapsed from {best:.3f} to {last:.3f}"
        else:
            return
        self._group.all_are_leaving = True
        raise UserError(
            f"{problem}, with penalty={self.config.penalty:g} and learning_rate="
            f"{self.config.learning_rate:g}. Leave both out, so that the job tunes them, or "
            "lower them. Train again, with overwrite=true if you set output=."
        )
