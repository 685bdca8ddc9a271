"""Chooses the fastest layout that the memory holds. A job that none holds is told what would."""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from pgl_dist.devices import cuda, memory
from pgl_dist.devices.memory import require_memory, size_text
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.agreement import require_agreement
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.footprint import Footprint, Needs, sampler_bytes
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.layout import (
    MOST_HANDS_UNSMOOTHED,
    Layout,
    is_short_and_plain,
    layouts,
)
from pgl_dist.runs.checkpoints import MOST_AT_ONCE
from pgl_dist.sampling.tiles import TileLayout
from pgl_dist.storage.array_files import is_mapped

log = logging.getLogger(__name__)

Keys = dict[str, object]

SHARE_OF_HOST = 0.9  # the rest is the system's
# Of that, for a job on the disk. The system needs the rest to cache the graph and to read ahead.
_SHARE_BESIDE_DISK = 0.5
_MOST_GPU_SPARE_BYTES = 1 << 30  # for drawn tiles, rows on their way, and NCCL's buffers
_STRIP_BYTES = (128, 64, 32, 16)  # of a row of a strip on the disk, fastest first
_NARROWEST_HALF_STRIP = 16  # columns


@dataclass(frozen=True)
class Room:
    """Bytes, of the rank that has least."""

    host: int  # for one rank
    beside_disk: int  # what it should keep to, if it can, when it works from the disk
    gpu: int
    disk: int | None  # None if the disk does not tell

    def holds(self, job: Footprint, phases: tuple[str, ...] = ("training",)) -> bool:
        by_phase = job.on_host()
        if any(sum(by_phase.get(phase, {}).values()) > self.host for phase in phases):
            return False
        return job.config.device == "cpu" or sum(job.on_gpu().values()) <= self.gpu


def check_sampler_room(graph: Graph) -> None:
    """A sampler is made before a layout is chosen, and its alias tables may be too large."""
    require_memory(
        {"the samplers": sampler_bytes(graph)},
        f"{'Set weighted=false, or use' if graph.weighted else 'Use'} more memory.",
    )


def choose_layout(
    graph: Graph, tiles: TileLayout, config: ResolvedSkipGram, group: Group
) -> tuple[Layout, int]:
    """Call it on every rank, before the tables are made.

    It also gives how many checkpoints the disk holds at once.
    """
    names = ("sharding", "merge_every", "deterministic", "engine", "stock_operators")
    keys = {f"key {name}": getattr(config, name) for name in names}
    require_agreement(group, keys, "Start every host with the same config and keys.")
    room = _measure_room(config, group)
    imports_paddle = config.engine == "program" or group.is_fleet
    job = Footprint(graph, tiles, config, Layout(ranks=group.size), imports_paddle)
    # Ranks may hold their graphs differently, so one chooses for all.
    layout = Layout(**group.on_first(lambda: vars(_choose(job, room))))
    chosen = replace(job, layout=layout)
    return layout, group.on_first(lambda: _checkpoints_that_fit(chosen, room.disk))


def _measure_room(config: ResolvedSkipGram, group: Group) -> Room:
    share = int(SHARE_OF_HOST * memory.host_memory() / group.local_size)
    host = min(share, config.memory_bytes or share)
    gpu = 0
    if config.runs_cuda_kernels:
        gpu = cuda.open_device().free_bytes()
    elif config.device == "gpu":
        gpu = import_paddle().device.cuda.get_device_properties().total_memory
    gpu -= min(gpu // 32, _MOST_GPU_SPARE_BYTES)
    own = [host, min(host, int(_SHARE_BESIDE_DISK * share)), gpu]
    host, beside_disk, gpu = np.min(group.gather_json(own), axis=0).tolist()
    return Room(host, beside_disk, gpu, _free_disk(config) if group.rank == 0 else None)


def _free_disk(config: ResolvedSkipGram) -> int | None:
    """A resumed job has written some of its checkpoints already."""
    folder = Path(str(config.output))
    usage = shutil.disk_usage(folder)
    if not usage.total:  # some mounts of remote storage give no sizes
        log.info("The disk of %s does not tell its size, so its room is not checked.", folder)
        return None
    saved = folder.glob("checkpoint/*/*") if config.resume else []
    return usage.free + sum(file.lstat().st_size for file in saved)


def _choose(job: Footprint, room: Room) -> Layout:
    found = _fastest(job, room)
    if found is None:
        more = "Raise memory" if job.config.memory else "Use a larger host"
        if room.host > job.program_bytes():
            more += ", or lower embed_size and batch_size"
        last_resort = f"No one key makes it fit. {more}."
        raise UserError(f"{_lack_of_memory(job, room)} {_advice(job, room) or last_resort}")
    chosen, reason = found
    if room.disk is not None:
        _check_disk(chosen, room, room.disk)
    _explain(chosen, reason, room)
    return chosen.layout


def _fastest(job: Footprint, room: Room) -> tuple[Footprint, str] | None:
    """With the reason for its layout."""
    modest = replace(room, host=room.beside_disk)
    candidates = list(layouts(job.graph, job.config, job.layout.ranks))
    in_memory = [(layout, why) for layout, why in candidates if not layout.on_disk]
    on_disk = [(layout, why) for layout, why in candidates if layout.on_disk]
    for kind, space in ((in_memory, room), (on_disk, modest), (on_disk, room)):
        for layout, reason in kind:
            if not space.holds(replace(job, layout=layout)):
                continue
            for columns, limit in [(0, room), *_disk_strips(job, modest, room)]:
                whole = replace(job, layout=replace(layout, strip_columns=columns))
                if limit.holds(whole, ("copying", "smoothing")):
                    return whole, reason
    return None


def _disk_strips(job: Footprint, *rooms: Room) -> Iterator[tuple[int, Room]]:
    """The columns of a strip, widest first, within each room."""
    value_bytes = np.dtype(job.config.table_dtype).itemsize
    for room in rooms:
        for row_bytes in _STRIP_BYTES:
            columns = row_bytes // value_bytes
            if value_bytes == 4 or columns >= _NARROWEST_HALF_STRIP:
                yield columns, room


def _explain(job: Footprint, reason: str, room: Room) -> None:
    layout = job.layout
    if layout.turns > 1:
        home = "on the disk" if layout.on_disk else "in the host's memory"
        log.info("A rank keeps its rows %s, and trains them in %d turns.", home, layout.turns)
    elif layout.on_disk:
        log.warning("The tables are in files that are read at random, which is slow: %s.", reason)
    elif reason:
        log.info("sharding=auto takes %s: %s.", layout.sharding, reason)
    if layout.sharding == "rows" and not job.config.smooths:
        _warn_of_hands(job)
    if layout.strip_columns:
        log.info("Smoothing works from the disk, on %d columns at a time.", layout.strip_columns)
    peak = max(sum(needs.values()) for needs in job.on_host().values())
    graph = job.graph_bytes() * is_mapped(job.graph.neighbors)
    if not job.config.memory and peak + graph // layout.ranks > room.host:
        log.warning(
            "The job and its graph take %s, and a rank has %s, so the graph will be read from the "
            "disk again and again. A lower memory= leaves it more room.",
            size_text(peak + graph),
            size_text(room.host),
        )


def _warn_of_hands(job: Footprint) -> None:
    layout = job.layout
    if layout.ranks * layout.turns > MOST_HANDS_UNSMOOTHED or is_short_and_plain(job.config):
        log.warning(
            "Tables that are trained %s lose some quality unless they are smoothed. Set "
            "propagate=true, or %s.",
            "in turns" if layout.turns > 1 else f"by rows on {layout.ranks} ranks",
            "give the job more memory" if layout.turns > 1 else "sharding=columns",
        )


def _lack_of_memory(job: Footprint, room: Room) -> str:
    """Of the layout that needs least."""
    *_, (layout, _) = layouts(job.graph, job.config, job.layout.ranks)
    *_, (columns, _) = _disk_strips(job, room)
    least = replace(job, layout=replace(layout, strip_columns=columns))
    needs = max(least.on_host().values(), key=lambda phase: sum(phase.values()))
    has = f"a rank may take {size_text(room.host)}"
    if sum(needs.values()) <= room.host:
        needs, has = least.on_gpu(), f"the GPU has {size_text(room.gpu)}"
    return f"This job needs at least {_listed(needs)}, but {has}."


def _listed(needs: Needs) -> str:
    total = sum(needs.values())
    parts = (f"{size_text(size)} for {use}" for use, size in needs.items() if size > total / 1000)
    return f"{size_text(total)} ({', '.join(parts)})"


def _advice(job: Footprint, room: Room) -> str:
    """Each way out that is named has been put through the same estimate. There may be none."""
    config = job.config

    def fits(keys: Keys) -> bool:
        found = _fastest(replace(job, config=config.changed(**keys)), room)
        if found is None:
            return False
        return room.disk is None or sum(found[0].on_disk().values()) <= room.disk

    savings = _savings(config)
    ways = [{name: value} for name, value in savings.items() if fits({name: value})]
    if not ways:  # then the first few together
        together = (dict(list(savings.items())[:count]) for count in range(2, len(savings) + 1))
        ways += islice(filter(fits, together), 1)
    ways += islice(filter(fits, _narrower(config)), 1)
    named = [" with ".join(f"{k}={_as_typed(v)}" for k, v in keys.items()) for keys in ways]
    return f"Each of these would fit: {'; '.join(named)}." if named else ""


def _as_typed(value: object) -> str:
    return "null" if value is None else str(value).lower()


def _savings(config: ResolvedSkipGram) -> Keys:
    """The keys that lower the memory, those that change the vectors least first."""
    keys: Keys = {}
    if config.eval_every and config.smooths:
        keys["eval_every"] = None
    if config.sharding in ("columns", "replicated") and not config.merge_every:
        keys["sharding"] = "auto"
    if config.engine == "fused":
        keys["table_dtype"] = "float16"
    keys["optimizer"] = "sgd"
    if config.model != "line" and config.sharding != "rows":
        keys["shared_embedding"] = True
    keys["batch_size"] = min(config.batch_size, 512)
    return {name: value for name, value in keys.items() if getattr(config, name) != value}


def _narrower(config: ResolvedSkipGram) -> Iterator[Keys]:
    """Widths that the column blocks divide, widest first."""
    step = config.num_emb_part * max(1, config.embed_size // config.num_emb_part // 16)
    return (
        {"embed_size": size} for size in range((config.embed_size - 1) // step * step, 0, -step)
    )


def _check_disk(job: Footprint, room: Room, free: int) -> None:
    folder, needs = job.config.output, job.on_disk()
    if sum(needs.values()) > free:
        raise UserError(
            f"This job writes about {_listed(needs)}, but the disk of {folder} has "
            f"{size_text(free)} free. Free some space, or set output= to a folder on another "
            f"disk. {_advice(job, room)}".rstrip()
        )


def _checkpoints_that_fit(job: Footprint, free: int | None) -> int:
    """At least one, since the disk has been checked."""
    if free is None:
        return MOST_AT_ONCE
    checkpoint, tables = job.checkpoint_bytes(), job.table_bytes_on_disk()
    # While the last is written, or with the results. By then, the oldest has gone.
    beside = max(checkpoint + tables, sum(job.on_disk().values()) - checkpoint)
    count = min(MOST_AT_ONCE, max(1, 1 + (free - beside) // checkpoint))
    if count == 1:
        log.warning(
            "The disk of %s has %s free, and a second checkpoint needs %s. So none is saved every "
            "checkpoint_seconds, and a job that is killed in training starts again. Free some "
            "space, or set output= to a folder on another disk.",
            job.config.output,
            size_text(free),
            size_text(beside + checkpoint),
        )
    elif count < MOST_AT_ONCE:
        log.info("The disk has no room for an older checkpoint, so only the newest is kept.")
    return count
