"""Queues a long run of steps on the GPU at once, and reports on them while the later ones run."""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgl_dist.devices.device import Device, Event
from pgl_dist.models.skipgram.cuda.replica import CudaReplica
from pgl_dist.models.skipgram.cuda.sources import DeviceTiles, DeviceWalks, HostWalks, TileSource
from pgl_dist.models.skipgram.cuda.step import CudaStep
from pgl_dist.models.skipgram.cuda.tile_plan import TilePlan, batches_per_step
from pgl_dist.models.skipgram.cuda.walk_graph import graph_bytes
from pgl_dist.models.skipgram.engine import report_steps
from pgl_dist.models.skipgram.feed import TileFeed, WalkOrder
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
from pgl_dist.models.skipgram.samplers.held import HeldSampler
from pgl_dist.models.skipgram.self_check import TrialStep
from pgl_dist.sampling.tiles import TileSampler
from pgl_dist.tables.cuda import CudaTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.training.trainer import StepReport

log = logging.getLogger(__name__)

NODES_PER_CALL = 2**24  # in the tiles that are drawn at once
_SPARE_BYTES = 2**29  # for NCCL, and for the chunks of a checkpoint


@dataclass(frozen=True)
class _QueuedSteps:
    steps: range
    tiles: slice  # among those of its call
    ended: Event  # after which their losses and shapes are on the host


class CudaEngine:
    """The fused engine on a GPU.

    It groups consecutive ranges of steps into a *call*, whose tiles are drawn and queued together.
    """

    def __init__(
        self,
        stores: Sequence[CudaTables],
        sampler: TileSampler,
        order: WalkOrder,
        rule: UpdateRule,
        config: ResolvedSkipGram,
        sharding: Sharding,
    ) -> None:
        device, layout, batch = stores[0].device, sampler.layout, order.batch_size
        _check_device(device, config, stores[0].width)
        self._device, self._rule, self._sharding, self._batch_size = device, rule, sharding, batch
        self._steps_per_epoch = order.steps_per_epoch
        self._pairs = layout.pairs() * len(stores)
        self._batches = batches_per_step(stores[0].num_rows, batch, layout, config)
        plan = TilePlan(layout)
        self.steps_per_call = max(1, NODES_PER_CALL // plan.node_columns // batch)
        most_tiles = min(self.steps_per_call * batch, order.most_walks)
        own_tiles = min(self._batches * batch, most_tiles)

        group, repeatable = sharding.step_group, config.deterministic
        self._steps = [CudaStep(tables, plan, own_tiles, group, repeatable) for tables in stores]
        replicated = stores if sharding.copies > 1 else []
        self._replicas = [CudaReplica(tables, layout, sharding.group) for tables in replicated]
        self._losses = [device.empty((most_tiles,), np.float32) for _ in stores]
        self._host_losses = device.pinned((len(stores), most_tiles), np.float32)
        self._host_shapes = device.pinned((most_tiles,), np.int32)
        self._source = self._make_source(sampler, order, config, most_tiles)
        device.synchronize()  # a source's copies do not wait for what has just been queued
        log.info(
            "The %s takes %s walks at once, drawn on the %s.",
            device.card.name,
            f"{own_tiles:,}",
            "GPU" if isinstance(self._source, DeviceWalks) else "host",
        )

    def _make_source(
        self, sampler: TileSampler, order: WalkOrder, config: ResolvedSkipGram, most_tiles: int
    ) -> TileSource:
        group = self._sharding.step_group
        if isinstance(sampler, DeepWalkSampler | HeldSampler):
            room = self._device.free_bytes() - _SPARE_BYTES
            together = sampler.sharers if isinstance(sampler, HeldSampler) else group
            if all(together.gather_json(graph_bytes(sampler) <= room)):
                return DeviceWalks(self._device, sampler, order, config, most_tiles)
            log.warning(
                "The graph does not fit the GPU beside the tables, so the host draws the walks, "
                "which is slower. Raise sample_workers, or spread the tables over more GPUs."
            )
        return HostWalks(self._device, TileFeed(sampler, order, group), most_tiles)

    def run(self, plan: Iterable[range]) -> Generator[StepReport, None, None]:
        for replica in self._replicas:
            replica.begin()
        calls: deque[list[range]] = deque()

        def spans() -> Iterator[range]:
            for call in self._calls(plan):  # on the source's own thread, ahead of the steps
                calls.append(call)
                yield range(call[0].start, call[-1].stop)

        with closing(self._source.stream(spans())) as stream:
            began = time.perf_counter()
            tiles = next(stream, None)
            sampling = time.perf_counter() - began
            while tiles is not None:
                queued = self._queue(calls.popleft(), tiles)
                asked = time.perf_counter()
                tiles = next(stream, None)
                sampling += time.perf_counter() - asked
                for part in queued:
                    part.ended.synchronize()
                    seconds = {"sample": sampling, "step": time.perf_counter() - began - sampling}
                    yield self._report(part, part is queued[-1], seconds)
                    began, sampling = time.perf_counter(), 0.0

    def _calls(self, plan: Iterable[range]) -> Iterator[list[range]]:
        """A call ends with an epoch, where copies merge, or when its buffers are full."""
        sharding, per_epoch = self._sharding, self._steps_per_epoch
        call: list[range] = []
        for steps in plan:
            if call and steps.stop - call[0].start > self.steps_per_call:
                yield call
                call = []
            call.append(steps)
            merges = sharding.copies > 1 and sharding.agree_after(steps.stop, per_epoch)
            if merges or steps.stop % per_epoch == 0:
                yield call
                call = []
        if call:
            yield call

    def _queue(self, call: list[range], tiles: DeviceTiles) -> list[_QueuedSteps]:
        sharding, batch = self._sharding, self._batch_size
        span = range(call[0].start, call[-1].stop)
        rates, keys = self._rule.rates(span), self._rule.rounding_keys(span)
        waiting, queued = deque(call), []
        for replica in self._replicas:
            replica.mark(tiles.nodes)
        for first in range(0, len(span), self._batches):
            stop = min(first + self._batches, len(span))
            own = slice(first * batch, min(stop * batch, len(tiles)))
            taken, rate = tiles[own], float(rates[(first + stop - 1) // 2])
            key = int(keys[first])
            for step, losses in zip(self._steps, self._losses, strict=True):
                step.queue(taken.nodes, taken.shapes, losses[own], rate, key)
            while waiting and waiting[0].stop <= span.start + stop:
                queued.append(self._fetch(waiting.popleft(), span.start, tiles))
        if sharding.agree_after(span.stop, self._steps_per_epoch):
            for replica in self._replicas:
                replica.merge()
        return queued

    def _fetch(self, steps: range, first_step: int, tiles: DeviceTiles) -> _QueuedSteps:
        begin, end = ((step - first_step) * self._batch_size for step in (steps.start, steps.stop))
        part = slice(min(begin, len(tiles)), min(end, len(tiles)))
        for on_host, losses in zip(self._host_losses, self._losses, strict=True):
            self._device.receive(on_host[part], losses[part])
        self._device.receive(self._host_shapes[part], tiles.shapes[part])
        return _QueuedSteps(steps, part, self._device.record())

    def _report(self, part: _QueuedSteps, is_last: bool, seconds: dict[str, float]) -> StepReport:
        """Only a call's last range can be saved: before it, the GPU is already on later steps."""
        sharding = self._sharding
        loss = float(self._host_losses[:, part.tiles].sum(dtype=np.float64))
        pairs = self._pairs[self._host_shapes[part.tiles]]
        saves = is_last and sharding.agree_after(part.steps.stop, self._steps_per_epoch)
        ranks = sharding.step_group.size  # each of which has all of the logits
        return report_steps(part.steps, loss / ranks, pairs, ranks, seconds, saves)


def _check_device(device: Device, config: ResolvedSkipGram, width: int) -> None:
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
