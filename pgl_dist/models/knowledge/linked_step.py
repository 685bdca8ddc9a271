"""The fused step of CPU ranks that share memory, where nothing is copied to be sent."""

import numpy as np

from pgl_dist._native.knowledge import Batch
from pgl_dist.distributed.host_link import HostLink
from pgl_dist.models.knowledge.step import (
    RELATION_RATE,
    FusedStep,
    StepPlan,
    runs_of_counts,
    sections_of,
)


class LinkedStep(FusedStep):
    """An owner writes rows straight into their borrower's slots, and reads the gradients there."""

    def __init__(self, plan: StepPlan, link: HostLink) -> None:
        super().__init__(plan)
        self._link = link
        self._shared = np.empty((3, plan.group.size, 0, plan.width), np.float32)

    def train(self, batch: Batch, rate: float) -> None:
        plan, kernels, group = self._plan, self._kernels, self._plan.group
        relation_rows, rank = batch.relation_rows, group.rank
        # By borrower, and by section and owner. It also waits until all have ended the last step.
        counts = group.all_gather(np.array(batch.borrowed_counts))
        entities, by_entity, by_relation = self._buffers_for(counts, len(relation_rows))
        runs = [runs_of_counts(borrowed) for borrowed in counts.tolist()]
        own_slots = [
            (borrower, runs[borrower][section][rank])
            for section in sections_of(group)
            for borrower in range(group.size)
        ]
        for place, run in zip(own_slots, runs_of_counts(batch.lent_counts), strict=True):
            kernels.gather(plan.entities.values, batch.lent_rows[run], entities[place])
        relations = self._rows("relations", len(relation_rows))
        kernels.gather(plan.relations.values, relation_rows, relations)
        by_relation = by_relation[:, : len(relation_rows)]
        kept = sum(batch.lent_counts[rank :: group.size])
        lent_rows = len(batch.lent_rows) - kept
        with group.communicating(4 * plan.width * lent_rows):
            self._link.barrier()

        own = rank, slice(batch.slots)
        gradients = by_entity[own], by_relation[rank]
        self._loss += kernels.gradients(batch, entities[own], relations, *gradients)

        returned_rows = batch.slots - kept + len(relation_rows)
        with group.communicating(4 * plan.width * returned_rows):
            self._link.barrier()
        returned = [by_entity[place] for place in own_slots]
        self._apply(plan.entities, batch.changed_rows, returned, batch.lent_slots, rate)
        slots = np.tile(np.arange(len(relation_rows), dtype=np.int32), group.size)
        self._apply(plan.relations, relation_rows, list(by_relation), slots, RELATION_RATE * rate)

    def _buffers_for(self, counts: np.ndarray, relations: int) -> np.ndarray:
        """Three of [ranks, rows, width]. All ranks find alike that they need larger ones."""
        rows = max(int(counts.sum(axis=1).max()), relations)
        if rows > self._shared.shape[2]:
            self._shared = self._link.floats(3, len(counts), rows + rows // 4, self._plan.width)
        return self._shared
