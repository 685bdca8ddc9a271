"""The step that every engine takes, and its fused form for CPUs.

A query q has answers a with weights w. Its loss is the sum of w (log Z - s(q, a)), where Z
estimates the sum of exp s(q, e) over all entities e. The answers and the query's own head count in
Z exactly. Each other negative of the pool counts divided by its chance of being there. The N3
penalty (Lacroix et al., ICML 2018) adds, for each answer, w times the cubed lengths of the pairs
of the head, the relation and the answer. Adagrad keeps one sum of squares for each value.

Entities' rows stay with their ranks, which lend copies and get the gradients back. Every rank has
all relations, whose gradients are summed over the ranks.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from pgl_dist._native import knowledge
from pgl_dist._native.knowledge import Batch
from pgl_dist.devices.host import simd_path
from pgl_dist.distributed.exchange import exchange
from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.scoring import Scoring
from pgl_dist.tables.host import zero_table
from pgl_dist.tables.store import Table

EPSILON = 1e-10  # under Adagrad's root
RELATION_RATE = 0.5  # as a share of the entities'
SQUARES = "squares"  # the name of Adagrad's state


@dataclass(frozen=True)
class StepPlan:
    """What a step works on. The arrays are of its engine's kind."""

    entities: Table[Any]  # this rank's rows
    relations: Table[Any]
    width: int
    scoring: Scoring
    penalty: float
    group: Group
    threads: int


class Step(Protocol):
    def train(self, batch: Batch, rate: float) -> None:
        """Call it on every rank, each with its own share of the step."""

    def take_loss(self) -> float:
        """This rank's sum since the last call, without the penalty."""


def runs_of_counts(counts: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]


def sections_of(group: Group) -> list[slice]:
    """Of a batch's counts: those of the pool, and those of its other entities."""
    return runs_of_counts([group.size] * 2)


class FusedStep:
    def __init__(self, plan: StepPlan, simd: str | None = None) -> None:
        self._plan, self._loss = plan, 0.0
        scoring = plan.scoring
        self._kernels = knowledge.Step(
            scoring.terms,
            scoring.unit_relations,
            scoring.by_distance,
            plan.width,
            plan.penalty,
            EPSILON,
            simd or simd_path(),
            plan.threads,
        )
        self._buffers: dict[str, np.ndarray] = {}

    def train(self, batch: Batch, rate: float) -> None:
        plan, kernels = self._plan, self._kernels
        relation_rows = batch.relation_rows
        entities, by_entity = (self._rows(name, batch.slots) for name in ("entities", "by entity"))
        relations = self._rows("relations", len(relation_rows))
        by_relation = self._rows("by relation", len(relation_rows))
        kernels.gather(plan.relations.values, relation_rows, relations)
        lent = self._lend(batch, entities)

        self._loss += kernels.gradients(batch, entities, relations, by_entity, by_relation)

        borrowed = [by_entity[run] for run in runs_of_counts(batch.borrowed_counts)]
        own = slice(plan.group.rank, None, plan.group.size)
        lent[own] = borrowed[own]
        self._exchange(borrowed, lent)
        plan.group.all_reduce(by_relation)
        self._apply(plan.entities, batch.changed_rows, lent, batch.lent_slots, rate)
        in_order = np.arange(len(relation_rows), dtype=np.int32)
        self._apply(plan.relations, relation_rows, [by_relation], in_order, RELATION_RATE * rate)

    def take_loss(self) -> float:
        loss, self._loss = self._loss, 0.0
        return loss

    def _lend(self, batch: Batch, entities: np.ndarray) -> list[np.ndarray]:
        """Fills `entities`. Returns, by section and rank, the room that its rows were sent from."""
        group, rows = self._plan.group, batch.lent_rows
        borrowed = [entities[run] for run in runs_of_counts(batch.borrowed_counts)]
        room, lent = self._rows("lent", len(rows)), []
        for at, run in enumerate(runs_of_counts(batch.lent_counts)):
            lent.append(borrowed[at] if at % group.size == group.rank else room[run])
            self._kernels.gather(self._plan.entities.values, rows[run], lent[at])
        self._exchange(lent, borrowed)
        return lent

    def _exchange(self, outgoing: list[np.ndarray], incoming: list[np.ndarray]) -> None:
        for section in sections_of(self._plan.group):
            exchange(self._plan.group, outgoing[section], incoming[section])

    def _apply(
        self,
        table: Table[np.ndarray],
        rows: np.ndarray,
        gradients: list[np.ndarray],
        slots: np.ndarray,
        rate: float,
    ) -> None:
        self._kernels.apply(table.values, table.states[SQUARES], rows, gradients, slots, rate)

    def _rows(self, name: str, count: int) -> np.ndarray:
        """Kept between steps, since new memory costs more than the step's arithmetic on it."""
        if name not in self._buffers or len(self._buffers[name]) < count:
            self._buffers[name] = zero_table(count + count // 4 + 1, self._plan.width)
        return self._buffers[name][:count]
