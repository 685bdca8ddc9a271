"""Settles the keys whose defaults depend on the data or the ranks, and where the entities fit."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist._native.knowledge import MOST_ANSWERS
from pgl_dist.devices import cuda
from pgl_dist.devices.host import default_threads
from pgl_dist.devices.memory import host_memory, limited_to, require_memory, size_text
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.knowledge.keys import KnowledgeConfig, ResolvedKnowledge
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.tables import Room
from pgl_dist.models.knowledge.triples import KnowledgeGraph
from pgl_dist.models.knowledge.tuning import small_batch, tune

log = logging.getLogger(__name__)

_WIDTHS = (512, 256, 128)  # the widest is taken whose table and state fit the bytes below
_MOST_TABLE_BYTES = 4 << 30
_BATCH_A_RANK, _FEWEST_STEPS = 512, 128
# Epochs follow from the queries, so that all graphs but the largest take about the same time.
_QUERIES_A_RUN, _FEWEST_EPOCHS, _MOST_EPOCHS = 3_000_000, 5, 60
_EVALUATIONS = 8

# What a job takes beside the entities' table, as measured: Python and its libraries with the
# blocks of an evaluation, and each of the lists and indices of triples with their passing copies.
_BASE_BYTES, _PADDLE_BYTES = 260 << 20, 400 << 20
_BYTES_A_TRIPLE, _BYTES_AN_ENTITY = 220, 120


def settle(
    keys: KnowledgeConfig, data: KnowledgeGraph, queries: int, group: Group
) -> ResolvedKnowledge:
    """All but the penalty and the rate, which stand at 1 until `with_tuning` has run."""
    fitting = (w for w in _WIDTHS if 8 * w * len(data.entities) <= _MOST_TABLE_BYTES)
    width = keys.embed_size or next(fitting, _WIDTHS[-1])
    epoch = int(np.clip(round(_QUERIES_A_RUN / queries), _FEWEST_EPOCHS, _MOST_EPOCHS))
    epoch = epoch if keys.epoch is None else keys.epoch
    settled: dict[str, Any] = {
        "device": group.device,
        "threads": keys.threads or default_threads(),
        "engine": _engine(keys.engine, group),
        "embed_size": width,
        "epoch": epoch,
        "batch_size": keys.batch_size or _batch_size(queries, group.size),
        "eval_every": max(1, epoch // _EVALUATIONS) if keys.eval_every is None else keys.eval_every,
        "num_emb_part": keys.num_emb_part or min(width, max(8, group.size)),
        "penalty": 1.0,
        "learning_rate": 1.0,
    }
    if settled["num_emb_part"] < group.size:
        raise UserError(
            f"The table has {settled['num_emb_part']} column blocks, which is too few for "
            f"{group.size} ranks. Use fewer ranks, or raise num_emb_part (at most embed_size, and "
            "fixed once a run starts)."
        )
    return keys.resolved(ResolvedKnowledge, **settled)


def with_tuning(
    config: ResolvedKnowledge, keys: KnowledgeConfig, data: KnowledgeGraph, room: Room, group: Group
) -> ResolvedKnowledge:
    penalty, rate = keys.penalty, keys.learning_rate
    if penalty is None or rate is None:
        scoring = MODELS[config.model]
        penalty, rate = tune(
            data, scoring, penalty, rate, config.seed, group, config.threads, room.spare_bytes
        )
    return config.changed(penalty=penalty, learning_rate=rate)


def _batch_size(queries: int, ranks: int) -> int:
    """More ranks take a larger batch only while an epoch keeps enough steps to learn as much."""
    larger = min(_BATCH_A_RANK * ranks, queries // _FEWEST_STEPS)
    return max(larger, small_batch(queries, _BATCH_A_RANK))


def _engine(wanted: str, group: Group) -> str:
    """Ranks on other hosts may lack CuPy, and all must take the same engine."""
    if wanted != "auto":
        return wanted
    lacks_cupy = group.device == "gpu" and any(group.gather_json(cuda.obstacle()))
    return "program" if lacks_cupy else "fused"


def choose_room(
    config: ResolvedKnowledge, data: KnowledgeGraph, steps_per_epoch: int, group: Group
) -> Room:
    """The fewest turns in which every rank's entities fit. A job that cannot fit is refused."""
    width, pool = config.embed_size, config.neg_pool
    queries = -(-config.batch_size // group.size)
    table = 8 * width * -(-len(data.entities) // group.size)
    slots = min(len(data.entities), pool + queries * (1 + MOST_ANSWERS))
    step = 4 * (width * (3 * slots + 8 * queries) + queries * pool)
    step *= 4 if config.engine == "program" else 1
    relations = 3 * 4 * width * 2 * len(data.relations)
    triples = len(data.train) + len(data.valid) + len(data.test)
    needs = {
        "the program": _BASE_BYTES + _PADDLE_BYTES * (config.engine == "program" or group.is_fleet),
        "the triples": _BYTES_A_TRIPLE * triples + _BYTES_AN_ENTITY * len(data.entities),
        "the relations": relations,
        "a step": step,
    }
    most_turns = math.isqrt(steps_per_epoch)  # since each sitting needs a step
    advice = "Raise memory, or lower embed_size, batch_size or neg_pool."
    on_cpu = group.device == "cpu"
    with limited_to(config.memory_bytes):
        require_memory(needs | {"a turn's entities": on_cpu * table // most_turns}, advice)
        host_room = max(1, host_memory() // group.local_size - sum(needs.values()))
    room = host_room if on_cpu else table
    if not on_cpu and config.engine == "fused":
        free = cuda.open_device().free_bytes()
        on_gpu = {"a step": 2 * step, "the relations": relations}
        require_memory(on_gpu | {"a turn's entities": table // most_turns}, advice, free)
        room = max(1, free - sum(on_gpu.values()))
    turns = min(most_turns, max(group.gather_json(-(-table // room))))
    spare_bytes = min(group.gather_json(host_room))
    if turns == 1:
        return Room(spare_bytes=spare_bytes)
    on_disk = on_cpu or any(group.gather_json(table > host_room))
    log.info(
        "A rank's entities take %s, so they wait %s and are trained in %d turns.",
        size_text(table),
        "on the disk" if on_disk else "in the host's memory",
        turns,
    )
    return Room(turns, Path(str(config.output)) if on_disk else None, spare_bytes)
