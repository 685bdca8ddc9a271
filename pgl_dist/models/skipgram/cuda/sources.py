"""Where the CUDA engine's tiles come from: the device itself, or the host through pinned memory.

A source fills its two sets of buffers in turn. The engine asks for the next tiles while it steps
on the last ones, and only once the steps on those before have ended.
"""

import itertools
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.devices.kernel import WARP, Kernel
from pgl_dist.graph.graph import out_weight
from pgl_dist.models.skipgram.feed import TileFeed, start_nodes
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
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
    """The tiles that a DeepWalkSampler would give, drawn from a copy of its graph on the device.

    The host sends only each walk's first node, since an epoch's order is NumPy's permutation.
    """

    def __init__(
        self, device: Device, sampler: DeepWalkSampler, config: ResolvedSkipGram, most_tiles: int
    ) -> None:
        self._device, self._sampler, self._config = device, sampler, config
        self._buffers = [
            (
                DeviceTiles.empty(device, most_tiles, sampler.layout),
                device.empty((most_tiles,), np.int32),
                device.pinned((most_tiles,), np.int32),
            )
            for _ in range(2)
        ]
        arrays = {
            name: None if array is None else device.upload(array)
            for name, array in _graph_arrays(sampler).items()
        }
        size: dict[str, Any] = {"walk_len": config.walk_len}
        size["node_columns"] = config.walk_len + config.neg_pool
        self._ends = None
        if config.neg_sample_type == "inbatch":
            self._ends = device.empty((most_tiles,), np.int32)
            by_batch = {"ends": self._ends, "batch_size": config.batch_size}
            self._count_visits = Kernel(device, "walks.cu", "count_visits", **by_batch)
            self._draw_negatives = Kernel(device, "walks.cu", "draw_visited", **by_batch, **size)
        else:
            among = {"alias": arrays["negatives"], "size": len(sampler.starts)}
            self._draw_negatives = Kernel(device, "walks.cu", "draw_negatives", **among, **size)
        del arrays["negatives"]
        bias = {"biased": sampler.biased, "back": 1 / (config.p or 1), "far": 1 / (config.q or 1)}
        self._draw_walks = Kernel(device, "walks.cu", "draw_walks", **arrays, **bias, **size)

    @staticmethod
    def graph_bytes(sampler: DeepWalkSampler) -> int:
        return sum(a.nbytes for a in _graph_arrays(sampler).values() if a is not None)

    def stream(self, plan: Iterable[range]) -> Generator[DeviceTiles, None, None]:
        config, sampler = self._config, self._sampler
        ordered = start_nodes(sampler.starts, config.batch_size, config.seed, plan)
        with closing(ahead(ordered)) as calls:
            for call, (room, starts, pinned) in zip(calls, itertools.cycle(self._buffers)):
                count = len(call.nodes)
                pinned[:count], tiles = call.nodes, room[:count]
                self._device.send(starts[:count], pinned[:count])
                walk_key, negative_key = sampler.keys(call.epoch)
                items = {"first_item": call.first_item, "tiles": count, "nodes": tiles.nodes}
                self._draw_walks.for_each(
                    count, starts=starts, key=walk_key, lengths=tiles.shapes, **items
                )
                if self._ends is not None:
                    batches = -(-count // config.batch_size)
                    self._count_visits.for_each(batches * WARP, lengths=tiles.shapes, tiles=count)
                self._draw_negatives.for_each(count * config.neg_pool, key=negative_key, **items)
                yield tiles


def _graph_arrays(sampler: DeepWalkSampler) -> dict[str, np.ndarray | None]:
    """What the device needs of the graph. Only node2vec reads the weights themselves."""
    graph = sampler.graph
    reads_weights = graph.weighted and sampler.biased
    return {
        "offsets": graph.offsets,
        "neighbors": graph.neighbors,
        "alias": sampler.walker.alias() if graph.weighted else None,
        "weights": graph.weights if reads_weights else None,
        "totals": out_weight(graph) if reads_weights else None,
        "negatives": sampler.negatives.alias(),
    }
