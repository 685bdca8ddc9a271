"""The targets of a full-graph step that learns links: a fresh share of the edges."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.exchange import all_to_all
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.full_graph.region import Region
from pgl_dist.models.gnn.network import Network
from pgl_dist.models.gnn.node_rows import Request, Router
from pgl_dist.models.gnn.ops.interface import Ops, Tensor
from pgl_dist.models.gnn.tasks.link import PairTask
from pgl_dist.models.gnn.tasks.task import Loss
from pgl_dist.partition.part import Part
from pgl_dist.sampling.blocks import Block, offsets_of
from pgl_dist.sampling.edge_batches import uniform_draws
from pgl_dist.sampling.keys import stream_key

paddle = import_paddle()

TARGET_SHARE = 0.1  # of the linked pairs, in each step


class EdgeTargets:
    """A pair is drawn by its two ends, so all ranks hide both of its arcs without a message."""

    def __init__(self, task: PairTask, part: Part, whole: Block, seed: int, group: Group) -> None:
        self._task, self._whole, self._seed, self._group = task, whole, seed, group
        self._router, self._num_nodes = Router(part, group), part.num_nodes
        self._arcs = _arcs(whole)
        self._drawn = np.empty(0, bool)  # for each of `_arcs`, since the last `hide`

    def hide(self, region: Region, step: int) -> Region:
        """Without the arcs that would give the step's targets away."""
        block = region.block
        self._drawn = self._draw(self._arcs, step)
        kept = ~(self._drawn if block is self._whole else self._draw(_arcs(block), step))
        offsets = offsets_of(kept)[block.offsets]
        scale = np.diff(block.offsets).clip(min=1) / np.diff(offsets).clip(min=1)
        weights = None if block.weights is None else block.weights[kept]
        block = replace(block, offsets=offsets, sources=block.sources[kept], weights=weights)
        return replace(region, block=replace(block, scale=scale.astype(np.float32)))

    def loss(self, model: Network, outputs: Tensor, step: int) -> tuple[Loss, int]:
        key = stream_key(self._seed, "negatives", step)
        pairs = self._task.sampler.pairs(self._arcs[:, self._drawn], slice(None), key)
        total = np.array([len(pairs.sources)], np.float64)
        self._group.all_reduce(total)
        request = self._router.ask(*self._router.locate(pairs.rows), own_too=True)
        vectors = _Fetch.apply(outputs, request, model.ops)
        loss = self._task.loss(model, vectors, pairs, max(int(total[0]), 1))
        return loss, len(pairs.sources)

    def _draw(self, arcs: np.ndarray, step: int) -> np.ndarray:
        key = stream_key(self._seed, "target edges", step)
        pairs = np.minimum(*arcs).astype(np.int64) * self._num_nodes + np.maximum(*arcs)
        draws = uniform_draws(pairs, 1, key)[:, 0]
        return np.asarray((draws < TARGET_SHARE) & (arcs[0] != arcs[1]))


def _arcs(block: Block) -> np.ndarray:
    """int32 [2, arcs]: the sources and the destinations, as rows of the whole graph."""
    destinations = np.repeat(block.destination_rows, np.diff(block.offsets))
    return np.stack([block.rows[block.sources], destinations])


class _Fetch(paddle.autograd.PyLayer):  # type: ignore[name-defined]
    """From the outputs of this rank's nodes to those of the nodes that it asked for."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, request: Request, ops: Ops) -> Tensor:
        context.kept = (request, ops, tuple(outputs.shape))
        found = np.empty((len(request.places), outputs.shape[1]), np.float32)
        found[request.places] = request.answer(ops.array(outputs)[request.columns])
        return ops.tensor(found)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        request, ops, shape = context.kept
        sent = ops.array(gradient)[request.places]
        returned = all_to_all(request.group, sent, request.asked, request.owed)
        summed = np.zeros(shape, np.float32)
        for start, stop in pairwise(offsets_of(request.owed)):  # one rank asks for a node once
            summed[request.columns[start:stop]] += returned[start:stop]
        return ops.tensor(summed)
