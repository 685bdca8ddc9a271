"""The tables of entities and relations, and where a job keeps them."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist._native.knowledge import Facts
from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.linked_step import LinkedStep
from pgl_dist.models.knowledge.step import FusedStep, Step, StepPlan
from pgl_dist.sampling.keys import stream_key
from pgl_dist.storage.chunks import row_runs
from pgl_dist.tables.deals import DealPlan
from pgl_dist.tables.dealt import DealtTables
from pgl_dist.tables.disk import DiskTables
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.joined import JoinedRows
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableSpec, TableStore

ENTITY_TABLE, RELATION_TABLE = "entity_embedding", "relation_embedding"
# Relations start far from zero. With both tables near it, a strong penalty would hold them there.
_ENTITY_RANGE, _RELATION_RANGE = 1e-3, 0.5

StoreClass = Callable[[TableSpec, Sharding, int], TableStore[Any]]


@dataclass(frozen=True)
class Engine:
    """A step, and the kind of memory that it works in."""

    store_class: StoreClass = HostTables
    make_step: Callable[[StepPlan], Step] = FusedStep


def make_engine(name: str, group: Group) -> Engine:
    if name == "program":
        from pgl_dist.models.knowledge.program import ProgramStep

        if group.device == "cpu":
            return Engine(HostTables, ProgramStep)
        from pgl_dist.devices.paddle_runtime import use_paddle
        from pgl_dist.tables.paddle_tensors import PaddleTables

        use_paddle("gpu")
        return Engine(PaddleTables, ProgramStep)
    if group.link:
        return Engine(HostTables, partial(LinkedStep, link=group.link))
    if group.device == "cpu":
        return Engine()
    from pgl_dist.devices import cuda
    from pgl_dist.models.knowledge.cuda_step import CudaStep
    from pgl_dist.tables.cuda import CudaTables

    device = cuda.open_device()
    if group.size > 1:  # fleet's collectives need Paddle's tensors and its stream
        from pgl_dist.devices.tensor_memory import work_in_paddle

        work_in_paddle(device)
    return Engine(partial(CudaTables, device=device), partial(CudaStep, device=device))


@dataclass(frozen=True)
class Room:
    """A rank takes its entities into the engine's memory in `turns`. Between them they wait in the
    host's memory, or in the folder `disk`."""

    turns: int = 1
    disk: Path | None = None
    spare_bytes: int = sys.maxsize  # of the host's memory, on every rank, before it has a table


class ModelTables:
    """Each rank has its share of the entities, and all relations. An entity or a relation that is
    in no training triple stays zeros."""

    def __init__(
        self,
        facts: Facts,
        width: int,
        blocks: int,
        plan: DealPlan,
        room: Room,
        engine: Engine,
        group: Group,
        threads: int,
    ) -> None:
        self._group = group
        alone = Sharding(1, Group(group.device))
        rows, optimizer = facts.num_entities, "adagrad_by_value"
        spec = TableSpec((ENTITY_TABLE,), rows, width, blocks, range(blocks), "float32", optimizer)
        own_rows = plan.turns * plan.hand_rows
        own = replace(spec, rows=own_rows, first_row=group.rank * own_rows)
        if plan.turns == 1:
            home = working = engine.store_class(own, alone, threads)
        else:
            home_class: StoreClass = HostTables
            if room.disk:
                home_class = partial(DiskTables, folder=room.disk)
            home = home_class(own, alone, threads)
            working = engine.store_class(replace(spec, rows=plan.hand_rows), alone, threads)
        self.entities = DealtTables(spec, Sharding(1, group), threads, plan, home, working)
        relations = replace(
            spec, names=(RELATION_TABLE,), rows=facts.num_relations, num_blocks=1, blocks=range(1)
        )
        self.relations = engine.store_class(relations, alone, threads)

        home.fill_uniform(ENTITY_TABLE, _ENTITY_RANGE, stream_key(plan.seed, "entities"))
        self.relations.fill_uniform(
            RELATION_TABLE, _RELATION_RANGE, stream_key(plan.seed, "relations")
        )
        unseen = np.flatnonzero(np.diff(facts.offsets) == 0)
        for run in row_runs(len(unseen), 4 * width):
            zeros = np.zeros((run.stop - run.start, self.entities.width), np.float32)
            self.entities.write_rows(ENTITY_TABLE, unseen[run], zeros)
        unseen = np.flatnonzero(np.bincount(facts.relations, minlength=facts.num_relations) == 0)
        if len(unseen):
            zeros = np.zeros((len(unseen), width), np.float32)
            self.relations.write_rows(RELATION_TABLE, unseen, zeros)

    def entity_vectors(self) -> JoinedRows:
        shape = (self.entities.num_rows, self.entities.spec.width)
        return JoinedRows([self.entities.own_columns(ENTITY_TABLE)], shape, self._group)

    def relation_vectors(self) -> np.ndarray:
        return np.array(self.relations.read_rows(RELATION_TABLE, slice(0, self.relations.num_rows)))
