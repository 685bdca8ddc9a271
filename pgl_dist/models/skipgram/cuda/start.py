"""Opens a job's GPU, and checks the kernels on it."""

from functools import partial

import numpy as np

from pgl_dist.devices import cuda
from pgl_dist.devices.device import Device
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.cuda.step import CudaStep
from pgl_dist.models.skipgram.cuda.tile_plan import TilePlan
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.self_check import TrialStep
from pgl_dist.tables.cuda import CudaTables


def job_device(group: Group) -> Device:
    """Several ranks work in Paddle's tensors and on its stream, which fleet's collectives need."""
    device = cuda.open_device()
    if group.size > 1:
        from pgl_dist.devices.tensor_memory import work_in_paddle

        work_in_paddle(device)
    return device


def check_device(device: Device, config: ResolvedSkipGram, width: int) -> None:
    trial = TrialStep(config.optimizer, width, config.table_dtype)
    tables = trial.tables(partial(CudaTables, device=device))
    count, alone = len(trial.tiles), trial.sharding.step_group
    step = CudaStep(tables, TilePlan(trial.layout), count, alone, config.deterministic)
    losses = device.empty((count,), np.float32)
    nodes, shapes = device.upload(trial.tiles.nodes), device.upload(trial.tiles.shapes)
    step.queue(nodes, shapes, losses, trial.rate, trial.key)
    trial.require_portable_result(
        tables,
        float(device.download(losses).sum()),
        f"Our CUDA kernels are wrong on this {device.card.name}: set engine=program.",
    )
