"""Refuses a skip-gram job that the memory or the disk cannot hold, and says what would fit."""

import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from pgl_dist.devices import cuda, memory
from pgl_dist.devices.memory import require_memory, size_text
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.footprint import Footprint, Needs, sampler_bytes
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.runs.checkpoints import MOST_AT_ONCE
from pgl_dist.sampling.tiles import TileLayout
from pgl_dist.tables.sharding import Sharding

log = logging.getLogger(__name__)

Keys = dict[str, object]


@dataclass(frozen=True)
class _Memory:
    """One kind of memory, and what a job needs of it."""

    holder: Literal["host", "GPU"]
    phases: Callable[[Footprint], dict[str, Needs]]
    room: int
    sharers: int = 1  # the ranks that each need their own part of it

    def needs(self, job: Footprint) -> Needs:
        """Of one rank, in its largest phase."""
        return max(self.phases(job).values(), key=lambda needs: sum(needs.values()))

    def peak(self, job: Footprint) -> int:
        return sum(self.needs(job).values()) * self.sharers

    def holds(self, job: Footprint) -> bool:
        return self.peak(job) <= self.room


def check_sampler_room(graph: Graph) -> None:
    """A sampler is made before `check_room` can run, and its alias tables may be too large."""
    require_memory(
        {"the samplers": sampler_bytes(graph)},
        f"{'Set weighted=false, or use' if graph.weighted else 'Use'} a larger host.",
    )


def check_room(
    graph: Graph, layout: TileLayout, config: ResolvedSkipGram, sharding: Sharding
) -> None:
    """Call it on every rank, before the tables are made."""
    group = sharding.group
    merged = sharding.merged_rows(graph.num_nodes, layout.walk_len + layout.negatives)
    job = Footprint(graph, layout, config, group.size, sharding.copies, merged)
    if config.device == "gpu":
        _check_gpu(job)
    _check_host(job, group)
    if config.output:
        group.on_first(lambda: _check_disk(job, Path(str(config.output))))


def _check_gpu(job: Footprint) -> None:
    if job.config.runs_cuda_kernels:
        room = cuda.open_device().free_bytes()
    else:
        room = import_paddle().device.cuda.get_device_properties().total_memory
    gpu = _Memory("GPU", Footprint.on_gpu, room)
    if not gpu.holds(job):
        require_memory(gpu.needs(job), _advice(job, gpu), room)


def _check_host(job: Footprint, group: Group) -> None:
    host = _Memory("host", Footprint.on_host, memory.host_memory(), group.local_size)
    if not host.holds(job):
        require_memory(host.needs(job), _advice(job, host))
    beside_graph = replace(host, room=host.room - job.graph_bytes())
    if group.rank == 0 and not beside_graph.holds(job):
        log.warning(
            "The job and its graph take %s, and the host has %s, so the graph will be read from "
            "the disk again and again. %s",
            size_text(host.peak(job) + job.graph_bytes()),
            size_text(host.room),
            _advice(job, beside_graph),
        )


def _advice(job: Footprint, space: _Memory) -> str:
    """Each way out that is named has been put through the same estimate."""
    config, holder = job.config, space.holder

    def fits(keys: Keys) -> bool:
        return space.holds(replace(job, config=config.changed(**keys)))

    savings = _savings(config)
    ways = [{name: value} for name, value in savings.items() if fits({name: value})]
    if not ways:  # then the first few together
        together = (dict(list(savings.items())[:count]) for count in range(2, len(savings) + 1))
        ways += islice(filter(fits, together), 1)
    ways += islice(filter(fits, _narrower(config)), 1)
    named = [" with ".join(f"{k}={_as_typed(v)}" for k, v in keys.items()) for keys in ways]
    models = 2 if config.joins_orders else 1
    for ranks in range(2, config.num_emb_part // models + 1):
        if replace(space, sharers=1).holds(Footprint(job.graph, job.layout, config, ranks)):
            named.append(f"sharding=columns on {ranks} ranks with a {holder} each")
            break
    if named:
        return f"Each of these would fit: {'; '.join(named)}."
    return f"No one key makes it fit. Lower embed_size and batch_size, or use a larger {holder}."


def _as_typed(value: object) -> str:
    return "null" if value is None else str(value).lower()


def _savings(config: ResolvedSkipGram) -> Keys:
    """The keys that lower the memory, those that change the vectors least first."""
    keys: Keys = {}
    if config.eval_every and config.smooths:
        keys["eval_every"] = None
    if config.engine == "fused":
        keys["table_dtype"] = "float16"
    keys["optimizer"] = "sgd"
    if config.model != "line":
        keys["shared_embedding"] = True
    keys["batch_size"] = min(config.batch_size, 512)
    return {name: value for name, value in keys.items() if getattr(config, name) != value}


def _narrower(config: ResolvedSkipGram) -> Iterator[Keys]:
    """Widths that the column blocks divide, widest first."""
    step = config.num_emb_part * max(1, config.embed_size // config.num_emb_part // 16)
    return (
        {"embed_size": size} for size in range((config.embed_size - 1) // step * step, 0, -step)
    )


def _check_disk(job: Footprint, folder: Path) -> None:
    """A resumed job has written some of its checkpoints already."""
    usage = shutil.disk_usage(folder)
    if not usage.total:  # some mounts of remote storage give no sizes
        log.info("The disk of %s does not tell its size, so its room is not checked.", folder)
        return
    free = usage.free
    if job.config.resume:
        free += sum(file.lstat().st_size for file in folder.glob("checkpoint/*/*"))
    checkpoint, vectors = job.checkpoint_bytes(), job.output_bytes()
    if checkpoint + vectors > free:
        raise UserError(
            f"This job writes about {size_text(checkpoint + vectors)} ({size_text(checkpoint)} "
            f"for a checkpoint, {size_text(vectors)} for the vectors), but the disk of {folder} "
            f"has {size_text(free)} free. Free some space, set output= to a folder on another "
            "disk, or lower embed_size."
        )
    most = (MOST_AT_ONCE - 1) * checkpoint + max(checkpoint, vectors)
    if most > free:
        log.warning(
            "If training outlasts checkpoint_seconds, its checkpoints may take %s, and the disk of "
            "%s has %s free. Free some space, or raise checkpoint_seconds.",
            size_text(most),
            folder,
            size_text(free),
        )
