"""Refuses a skip-gram job that the memory or the disk cannot hold, and says what would fit."""

import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pgl_dist.devices import cuda, memory
from pgl_dist.devices.memory import require_memory, size_text
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.footprint import Footprint, Needs, sampler_bytes
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.runs.checkpoints import MOST_AT_ONCE
from pgl_dist.sampling.tiles import TileLayout
from pgl_dist.tables.sharding import Sharding

log = logging.getLogger(__name__)

Phases = Callable[[Footprint], dict[str, Needs]]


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
    if config.runs_cuda_kernels:
        _check_memory(job, Footprint.on_gpu, cuda.open_device().free_bytes())
    elif config.device == "gpu":
        properties = import_paddle().device.cuda.get_device_properties()
        _check_memory(job, Footprint.on_gpu, properties.total_memory)
    _check_memory(job, Footprint.on_host, sharers=group.local_size)
    wanted = _peak(job, Footprint.on_host) * group.local_size + job.graph_bytes()
    if group.rank == 0 and wanted > (room := memory.host_memory()):
        log.warning(
            "The job and its graph take %s, and the host has %s, so the graph will be read from "
            "the disk again and again. %s",
            *(size_text(wanted), size_text(room)),
            _advice(job, Footprint.on_host, room - job.graph_bytes(), group.local_size, "host"),
        )
    if config.output:
        group.on_first(lambda: _check_disk(job, Path(config.output or "")))


def _peak(job: Footprint, phases: Phases) -> int:
    return max(sum(needs.values()) for needs in phases(job).values())


def _check_memory(
    job: Footprint, phases: Phases, on_gpu: int | None = None, sharers: int = 1
) -> None:
    room = on_gpu or memory.host_memory()
    if _peak(job, phases) * sharers > room:
        needs = max(phases(job).values(), key=lambda needs: sum(needs.values()))
        require_memory(
            needs, _advice(job, phases, room, sharers, "GPU" if on_gpu else "host"), on_gpu
        )


def _advice(job: Footprint, phases: Phases, room: int, sharers: int, holder: str) -> str:
    """Each way out that is named has been put through the same estimate."""

    def fits(keys: dict[str, Any]) -> bool:
        changed = replace(job, config=job.config.changed(**keys))
        return _peak(changed, phases) * sharers <= room

    savings, config = _savings(job.config), job.config
    ways = [{name: value} for name, value in savings.items() if fits({name: value})]
    if not ways:  # then the first few together
        together = (dict(list(savings.items())[:count]) for count in range(2, len(savings) + 1))
        ways = [keys for keys in together if fits(keys)][:1]
    ways += islice(filter(fits, _narrower(config)), 1)
    named = [" with ".join(f"{k}={_as_typed(v)}" for k, v in keys.items()) for keys in ways]
    models = 2 if config.joins_orders else 1
    for ranks in range(2, config.num_emb_part // models + 1):
        if _peak(Footprint(job.graph, job.layout, config, ranks), phases) <= room:
            named.append(f"sharding=columns on {ranks} ranks with a {holder} each")
            break
    if named:
        return f"Each of these would fit: {'; '.join(named)}."
    return f"No one key makes it fit. Lower embed_size and batch_size, or use a larger {holder}."


def _as_typed(value: Any) -> str:
    return "null" if value is None else str(value).lower()


def _savings(config: ResolvedSkipGram) -> dict[str, Any]:
    """The keys that lower the memory, those that change the vectors least first."""
    keys: dict[str, Any] = {"eval_every": None} if config.eval_every and config.smooths else {}
    keys |= {"table_dtype": "float16"} if config.engine == "fused" else {}
    keys |= {"optimizer": "sgd"}
    keys |= {"shared_embedding": True} if config.model != "line" else {}
    keys |= {"batch_size": 512} if config.batch_size > 512 else {}
    return {name: value for name, value in keys.items() if getattr(config, name) != value}


def _narrower(config: ResolvedSkipGram) -> Iterator[dict[str, Any]]:
    """Widths that the column blocks divide, widest first."""
    step = config.num_emb_part * max(1, config.embed_size // config.num_emb_part // 16)
    return (
        {"embed_size": size} for size in range((config.embed_size - 1) // step * step, 0, -step)
    )


def _check_disk(job: Footprint, folder: Path) -> None:
    """What an earlier run has in the folder counts as free: it is continued or replaced."""
    usage = shutil.disk_usage(folder)
    if not usage.total:  # some mounts of remote storage give no sizes
        log.info("The disk of %s does not tell its size, so its room is not checked.", folder)
        return
    sizes = {status.st_ino: status.st_size for status in map(Path.lstat, _stored_files(folder))}
    free = usage.free + sum(sizes.values())
    checkpoint, vectors = job.checkpoint_bytes(), job.output_bytes()
    if checkpoint + vectors > free:
        raise UserError(
            f"This job writes about {size_text(checkpoint + vectors)} ({size_text(checkpoint)} "
            f"for a checkpoint, {size_text(vectors)} for the vectors), but the disk of {folder} "
            f"has {size_text(free)} free. Free some space, set output= to a folder on another "
            "disk, or lower embed_size."
        )
    if (most := max(MOST_AT_ONCE * checkpoint, (MOST_AT_ONCE - 1) * checkpoint + vectors)) > free:
        log.warning(
            "If training outlasts checkpoint_seconds, its checkpoints may take %s, and the disk of "
            "%s has %s free. Free some space, or raise checkpoint_seconds.",
            *(size_text(most), folder, size_text(free)),
        )


def _stored_files(folder: Path) -> Iterator[Path]:
    for pattern in ("checkpoint/*/*", "model/*", "embeddings.npy"):
        yield from folder.glob(pattern)
