"""Takes steps: chooses each one's queries, and hands their batch to an engine."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgl_dist._native.knowledge import MOST_ANSWERS, Facts, Sampler
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.scoring import Scoring
from pgl_dist.models.knowledge.step import StepPlan
from pgl_dist.models.knowledge.tables import Engine, ModelTables, Room
from pgl_dist.models.knowledge.triples import arc_heads
from pgl_dist.sampling.keys import generator, stream_key
from pgl_dist.tables.deals import DealPlan
from pgl_dist.training.trainer import StepReport

_BY_DEGREE = 0.5  # the share of the negatives that are drawn so. The others are uniform.

# From an epoch to a float32 factor on the weight of each of the Facts' arcs. 0 leaves one out.
Choice = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Course:
    scoring: Scoring
    width: int
    penalty: float
    pool: int
    steps_per_epoch: int
    seed: int
    blocks: int = 1


class _Sitting(NamedTuple):
    """The steps in which the same rows are at hand, and their queries in a random order."""

    number: int
    steps: range
    sampler: Sampler
    order: np.ndarray


def count_queries(facts: Facts, chosen: np.ndarray | None = None) -> int:
    """Of an epoch. A query with more answers than a step takes counts as several."""
    is_first = np.ones(len(facts.relations), bool)
    is_first[1:] = facts.relations[1:] != facts.relations[:-1]
    is_first[facts.offsets[:-1][np.diff(facts.offsets) > 0]] = True
    firsts = np.flatnonzero(is_first)
    if chosen is None:
        answers = np.diff(firsts, append=len(is_first))
    else:
        answers = np.add.reduceat(chosen, firsts, dtype=np.int64)
    return int(np.sum(-(-answers // MOST_ANSWERS)))


def _unit_weight(facts: Facts) -> float:
    """A weight that is high, and that a few outliers do not move."""
    return float(np.quantile(facts.weights, 0.9)) if len(facts.weights) else 1.0


class Learner:
    """If the entities are taken in T turns, a sitting has both ends of one arc in T squared. So
    they are dealt T times an epoch, which trains on each arc once on average."""

    def __init__(
        self,
        facts: Facts,
        course: Course,
        group: Group,
        threads: int,
        engine: Engine | None = None,
        room: Room | None = None,
        choice: Choice | None = None,
    ) -> None:
        engine, room = engine or Engine(), room or Room()
        self._facts, self._course, self._group, self._choice = facts, course, group, choice
        self._plan = DealPlan(
            rows=facts.num_entities,
            ranks=group.size,
            turns=room.turns,
            per_epoch=room.turns,
            steps_per_epoch=course.steps_per_epoch,
            seed=course.seed,
        )
        self.tables = ModelTables(
            facts, course.width, course.blocks, self._plan, room, engine, group, threads
        )
        entities, relations = (
            self.tables.entities.working.tables[0],
            self.tables.relations.tables[0],
        )
        plan = StepPlan(
            entities, relations, course.width, course.scoring, course.penalty, group, threads
        )
        self._step = engine.make_step(plan)
        self._unit_weight = _unit_weight(facts)
        self._sitting: _Sitting | None = None

    def skip_to(self, step: int) -> None:
        """Call it before the tables are loaded. With one turn, rows never change their rank."""
        self.tables.entities.skip_to(step if self._plan.turns > 1 else 0)

    def train(self, steps: range, rate_of: Callable[[int], float]) -> StepReport:
        course, began = self._course, time.perf_counter()
        weight, arcs, sampling = 0.0, 0, 0.0
        for step in steps:
            asked = time.perf_counter()
            sitting = self._sitting_of(step)
            own = even_slice(len(sitting.order), step - sitting.steps.start, len(sitting.steps))
            key = stream_key(course.seed, "negatives", step)
            batch = sitting.sampler.batch(
                sitting.order[own], course.pool, 1 / self._plan.turns, key
            )
            sampling += time.perf_counter() - asked
            if own.stop > own.start:
                self._step.train(batch, rate_of(step))
                self.tables.entities.note_steps()
            weight, arcs = weight + batch.weight, arcs + batch.arcs
        ratios = {"loss": (self._step.take_loss(), weight)}
        seconds = {"sample": sampling, "step": time.perf_counter() - began - sampling}
        return StepReport(len(steps), ratios, {"samples": arcs / 2}, seconds)

    def _sitting_of(self, step: int) -> _Sitting:
        if self._sitting and step in self._sitting.steps:
            return self._sitting
        plan = self._plan
        number = plan.sitting_of(step)
        if self._sitting and plan.turns == 1 and not self._choice:
            sampler = self._sitting.sampler
        else:
            self._sitting = None  # so that two samplers are never held at once
            sampler = self._make_sampler(number)
        order = np.arange(len(sampler), dtype=np.int32)
        generator(self._course.seed, "queries", number).shuffle(order)
        self._group.wait()
        self._sitting = _Sitting(number, plan.steps_of(number), sampler, order)
        return self._sitting

    def _make_sampler(self, sitting: int) -> Sampler:
        plan, facts, group = self._plan, self._facts, self._group
        entities = self.tables.entities
        entities.take_hand(sitting if plan.turns > 1 else 0)
        scales = self._choice(sitting // plan.sittings_per_epoch) if self._choice else None
        chosen = None if scales is None else scales > 0
        if sitting // plan.turns % plan.turns:
            # The rows of one chunk are together in every deal, so their arcs take only one in T.
            apart = arc_heads(facts) >> plan.shift != facts.ends >> plan.shift
            chosen = apart if chosen is None else chosen & apart
        holding = entities.working_places(), plan.hand_rows, group.rank, group.size
        return Sampler(facts, *holding, chosen, scales, self._unit_weight, _BY_DEGREE)
