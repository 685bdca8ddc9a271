"""Where the CUDA engine's tiles come from: the device itself, or the host through pinned memory.

A source fills its two sets of buffers in turn. The engine asks for the next tiles while it steps
on the last ones, and only once the steps on those before have ended.
"""

import itertools
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.devices.kernel import WARP, Kernel
from pgl_dist.models.skipgram.cuda.walk_graph import upload_graph
from pgl_dist.models.skipgram.feed import TileFeed, WalkOrder
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
from pgl_dist.models.skipgram.samplers.held import HeldSampler
from pgl_dist.sampling.ahead import ahead
from pgl_dist.sampling.tiles import TileLayout


@dataclass(frozen=True)
class DeviceTiles:
    """`Tiles` in a device's memory."""

    nodes: DeviceArray
    shapes: DeviceArray

    @classmethod
    def empty(cls, device: Device, count: int, layout: TileLayout) -> "DeviceTiles":
        nodes = device.empty((count, layout.walk_len + layout.negatives), np.int32)
        return cls(nodes, device.empty((count,), np.int32))

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, tiles: slice) -> "DeviceTiles":
        return DeviceTiles(self.nodes[tiles], self.shapes[tiles])


class TileSource(Protocol):
    def stream(self, plan: Iterable[range]) -> Generator[DeviceTiles, None, None]:
        """The tiles of each range of steps, for work that is queued from then on."""


class HostWalks:
    """Any model's tiles, drawn by the host's threads and copied while earlier steps run."""

    def __init__(self, device: Device, feed: TileFeed, most_tiles: int) -> None:
        self._device, self._feed = device, feed
        self._buffers = []
        for _ in range(2):
            tiles = DeviceTiles.empty(device, most_tiles, feed.layout)
            pinned = [device.pinned(a.shape, np.int32) for a in (tiles.nodes, tiles.shapes)]
            self._buffers.append((tiles, pinned))

    def stream(self, plan: Iterable[range]) -> Generator[DeviceTiles, None, None]:
        with closing(self._feed.stream(plan)) as fed:
            for (_, drawn), (room, pinned) in zip(fed, itertools.cycle(self._buffers)):
                tiles, (nodes, shapes) = room[: len(drawn)], (a[: len(drawn)] for a in pinned)
                nodes[:], shapes[:] = drawn.nodes, drawn.shapes
                self._device.send(tiles.nodes, nodes)
                self._device.send(tiles.shapes, shapes)
                yield tiles


class DeviceWalks:
    """The tiles that the sampler would give, drawn from a copy of its graph on the device.

    The host sends only each walk's first node, since their order is NumPy's permutation.
    """

    def __init__(
        self,
        device: Device,
        sampler: DeepWalkSampler | HeldSampler,
        order: WalkOrder,
        config: ResolvedSkipGram,
        most_tiles: int,
    ) -> None:
        self._device, self._sampler, self._order, self._config = device, sampler, order, config
        self._buffers = [
            (
                DeviceTiles.empty(device, most_tiles, sampler.layout),
                device.empty((most_tiles,), np.int32),
                device.pinned((most_tiles,), np.int32),
            )
            for _ in range(2)
        ]
        graph = upload_graph(device, sampler, config.sample_workers)
        alias = graph.pop("negatives")
        columns = config.walk_len + config.neg_pool
        kernel = partial(Kernel, device, "walks.cu", walk_len=config.walk_len, node_columns=columns)
        if isinstance(sampler, HeldSampler):
            shift, passes = sampler.plan.shift, sampler.most_passes
            self._draw_walks = kernel("draw_held_walks", shift=shift, most_passes=passes, **graph)
            self._draw_negatives = kernel("draw_held_negatives", node_alias=alias, shift=shift)
        else:
            back, far = 1 / (config.p or 1), 1 / (config.q or 1)
            self._draw_walks = kernel(
                "draw_walks", biased=sampler.biased, back=back, far=far, **graph
            )
            self._draw_negatives = kernel("draw_negatives", alias=alias, size=len(sampler.starts))
        self._count_visits = None
        if config.neg_sample_type == "inbatch":
            by_batch = {
                "ends": device.empty((most_tiles,), np.int32),
                "batch_size": order.batch_size,
            }
            self._count_visits = Kernel(device, "walks.cu", "count_visits", **by_batch)
            self._draw_negatives = kernel("draw_visited", **by_batch)

    def stream(self, plan: Iterable[range]) -> Generator[DeviceTiles, None, None]:
        for_walks, for_negatives = self._hand()
        with closing(ahead(self._order.start_nodes(plan))) as calls:
            for call, (room, starts, pinned) in zip(calls, itertools.cycle(self._buffers)):
                count = len(call.nodes)
                pinned[:count], tiles = call.nodes, room[:count]
                self._device.send(starts[:count], pinned[:count])
                walk_key, negative_key = self._sampler.keys(call.epoch)
                items = {"first_item": call.first_item, "tiles": count, "nodes": tiles.nodes}
                self._draw_walks.for_each(
                    count, starts=starts, key=walk_key, lengths=tiles.shapes, **items, **for_walks
                )
                if self._count_visits:
                    batches = -(-count // self._order.batch_size)
                    self._count_visits.for_each(batches * WARP, lengths=tiles.shapes, tiles=count)
                negatives = count * self._config.neg_pool
                self._draw_negatives.for_each(negatives, key=negative_key, **items, **for_negatives)
                yield tiles

    def _hand(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments that change with each sitting: of the walks, and of the negatives."""
        sampler, upload = self._sampler, self._device.upload
        if not isinstance(sampler, HeldSampler):
            return {}, {}
        for_walks = {"slots": upload(sampler.hand.slots)}
        if self._count_visits:
            return for_walks, {}
        chunks, alias = upload(sampler.hand.chunks), upload(sampler.by_slot.alias())
        return for_walks, {"slot_alias": alias, "chunks": chunks, "size": len(chunks)}
