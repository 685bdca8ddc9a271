"""One rank's share of a graph or of a subgraph, and the exchange of its boundary's rows."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.exchange import all_to_all, all_to_all_tensor, exchange_counts
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.neighbor_sum import Arcs
from pgl_dist.models.gnn.ops.interface import Ops, Tensor
from pgl_dist.partition.part import Part
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.edge_batches import uniform_draws

paddle = import_paddle()


@dataclass(frozen=True, eq=False)
class Region:
    """The block's destinations are this rank's nodes, and its other sources are the boundary."""

    block: Block
    sent: np.ndarray  # int32: the destinations that other ranks need, grouped by rank
    send_counts: np.ndarray  # int64 [ranks]
    receive_counts: np.ndarray  # int64 [ranks]: the boundary is grouped by its owners

    @property
    def size(self) -> int:
        return self.block.num_destinations

    def extend(self, group: Group, own: np.ndarray) -> np.ndarray:
        """From a row for each destination to one for each source. Every rank must call it."""
        if group.size == 1:
            return own
        rows = np.empty((self.block.num_sources, *own.shape[1:]), own.dtype)
        rows[: self.size] = own
        all_to_all(group, own[self.sent], self.send_counts, self.receive_counts, rows[self.size :])
        return rows


def whole_region(part: Part, group: Group) -> Region:
    block = Block(
        part.offsets,
        part.neighbors,
        part.weights,
        part.rows,
        part.in_degree[: part.size],
        part.out_degree,
    )
    receive_counts = np.bincount(part.owners(part.halo), minlength=group.size)
    send_counts = exchange_counts(group, receive_counts)
    wanted = all_to_all(group, part.halo, receive_counts, send_counts)
    sent = (wanted - part.starts[part.index]).astype(np.int32)
    return Region(block, sent, send_counts, receive_counts)


def subgraph(region: Region, chosen: np.ndarray, group: Group) -> Region:
    """Only the `chosen` sources and the arcs between them, with the degrees that are then left."""
    part = _restricted(region, chosen, 1.0)
    block = part.block
    out_degree = np.bincount(block.sources, block.weights, block.num_sources).astype(np.float32)
    # Arcs are stored with their destinations, so a node's arcs out are counted on several ranks.
    elsewhere = all_to_all(group, out_degree[part.size :], part.receive_counts, part.send_counts)
    own = out_degree[: part.size] + np.bincount(part.sent, elsewhere, part.size).astype(np.float32)
    in_degree = Arcs.of(block).adjacency.totals()
    block = replace(block, in_degree=in_degree, out_degree=part.extend(group, own))
    return replace(part, block=block)


def sample_boundary(region: Region, rate: float, key: int, rescale: bool) -> Region:
    """Keeps each boundary node with probability `rate`.

    The draw depends on the key and the node alone, so both ends know it without a message. With
    `rescale`, arcs from the nodes drawn weigh 1 / rate times as much, which makes sums unbiased.
    """
    drawn = uniform_draws(region.block.rows.astype(np.int64), 1, key)[:, 0] < rate
    sends = drawn[region.sent]
    drawn[: region.size] = True
    return _restricted(region, drawn, 1 / rate if rescale else 1.0, sends)


def _restricted(
    region: Region, chosen: np.ndarray, outer_factor: float, sends: np.ndarray | None = None
) -> Region:
    block = region.block
    sends = chosen[region.sent] if sends is None else sends
    numbers = np.where(chosen, np.cumsum(chosen, dtype=np.int32) - 1, np.int32(-1))
    offsets, sources, weights = Arcs.of(block).adjacency.restricted(numbers, outer_factor)
    in_degree, out_degree = block.in_degree[chosen[: region.size]], block.out_degree[chosen]
    return Region(
        Block(offsets, sources, weights, block.rows[chosen], in_degree, out_degree),
        numbers[region.sent[sends]],
        _count_by_run(sends, region.send_counts),
        _count_by_run(chosen[region.size :], region.receive_counts),
    )


def _count_by_run(flags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.array([run.sum() for run in np.split(flags, np.cumsum(lengths)[:-1])], np.int64)


class Boundary:
    """A model's `exchange` hook: it fetches the boundary's rows, and waits for them."""

    def __init__(self, group: Group, ops: Ops) -> None:
        self._group, self._ops = group, ops
        self.waited = 0.0  # seconds since `begin`
        self.bytes_sent = 0  # since `begin`
        self._exchanges = 0  # since `begin`: one for each graph layer of a built-in model

    def begin(self, region: Region) -> Region:
        """Starts a pass that sends for `region`. Returns the region whose rows it will receive."""
        self.waited, self.bytes_sent, self._exchanges, self._region = 0.0, 0, 0, region
        return region

    def __call__(self, messages: Tensor) -> Tensor:
        self._exchanges += 1
        return _Extend.apply(messages, self, self._exchanges)

    def finish(self) -> None:
        """Afterwards nothing is in flight, and the caller may use the group."""

    def close(self) -> None:
        """Ends any thread."""

    def extended(self, layer: int, messages: Tensor) -> Tensor:
        """This rank's rows, and then the boundary's."""
        region, ops = self._region, self._ops
        if ops.engine != "native":
            sent = _take(messages, region.sent)
            received = self._exchange_rows(sent, region.send_counts, region.receive_counts)
            return _join(messages, received)
        self.bytes_sent += 4 * len(region.sent) * messages.shape[1]
        with self._waiting():  # received in place, since a whole boundary can outweigh the part
            return ops.tensor(region.extend(self._group, ops.array(messages)))

    def gradients_for(self, layer: int, gradient: Tensor) -> tuple[np.ndarray, Tensor]:
        """From the boundary's gradient to that of this rank's nodes, and which nodes they are."""
        region = self._region
        return region.sent, self._exchange_rows(gradient, region.receive_counts, region.send_counts)

    def _exchange_rows(
        self, rows: Tensor, send_counts: np.ndarray, receive_counts: np.ndarray
    ) -> Tensor:
        self.bytes_sent += 4 * rows.shape[0] * rows.shape[1]
        with self._waiting():
            return all_to_all_tensor(self._group, rows.detach(), send_counts, receive_counts)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.waited += time.perf_counter() - began


class StaleBoundary(Boundary):
    """Gives the rows that were sent an epoch ago, while a thread exchanges the next epoch's.

    Gloo needs its calls in one order on all ranks. The thread makes them in the order of their
    submission, and nobody else may use the group between `begin` and `finish`. The first epoch
    has nothing old, and waits for its own exchanges.
    """

    def __init__(self, group: Group, ops: Ops) -> None:
        super().__init__(group, ops)
        self._thread = ThreadPoolExecutor(1, "exchange", use_paddle, (group.device,))
        self._in_flight: list[Future[np.ndarray]] = []
        self._sending: Region | None = None
        self._rows: dict[int, Future[np.ndarray]] = {}
        self._unsent: dict[int, np.ndarray] = {}
        self._gradients: dict[int, tuple[np.ndarray, Future[np.ndarray]]] = {}

    def begin(self, region: Region) -> Region:
        self.waited, self.bytes_sent, self._exchanges = 0.0, 0, 0
        # Gradients are sent now, so that they travel during the forward pass. The end of the last
        # backward pass had nothing left to overlap them with.
        self._gradients = {layer: self._send_back(rows) for layer, rows in self._unsent.items()}
        self._region, self._sending = self._sending or region, region
        return self._region

    def finish(self) -> None:
        while self._in_flight:
            self._await(self._in_flight.pop(0))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def extended(self, layer: int, messages: Tensor) -> Tensor:
        region = self._sending
        assert region is not None
        rows = self._ops.array(messages)[region.sent]
        fresh = self._submit(rows, region.send_counts, region.receive_counts)
        old, self._rows[layer] = self._rows.get(layer, fresh), fresh
        return _join(messages, self._ops.tensor(self._await(old)))

    def gradients_for(self, layer: int, gradient: Tensor) -> tuple[np.ndarray, Tensor]:
        self._unsent[layer] = rows = np.array(self._ops.array(gradient))
        nodes, returned = self._gradients.get(layer) or self._send_back(rows)
        return nodes, self._ops.tensor(self._await(returned))

    def _send_back(self, rows: np.ndarray) -> tuple[np.ndarray, Future[np.ndarray]]:
        region = self._region
        return region.sent, self._submit(rows, region.receive_counts, region.send_counts)

    def _submit(self, rows: np.ndarray, *counts: np.ndarray) -> Future[np.ndarray]:
        self.bytes_sent += rows.nbytes
        self._in_flight.append(self._thread.submit(all_to_all, self._group, rows, *counts))
        return self._in_flight[-1]

    def _await(self, exchange: Future[np.ndarray]) -> np.ndarray:
        with self._waiting():
            return exchange.result()


class _Extend(paddle.autograd.PyLayer):  # type: ignore[name-defined]
    @staticmethod
    def forward(context: Any, messages: Tensor, boundary: Boundary, layer: int) -> Tensor:
        context.kept = (boundary, layer, messages.shape[0])
        return boundary.extended(layer, messages)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        boundary, layer, size = context.kept
        outer = gradient[size:] if size < gradient.shape[0] else _no_rows(gradient)
        nodes, returned = boundary.gradients_for(layer, outer)
        own = gradient[:size] if size else _no_rows(gradient)
        if not len(nodes):
            return own
        return paddle.scatter_nd_add(own, paddle.to_tensor(nodes[:, None]), returned)


def _join(own: Tensor, others: Tensor) -> Tensor:
    pieces = [rows for rows in (own, others) if rows.shape[0]]
    return paddle.concat(pieces) if pieces else _no_rows(own)


def _take(rows: Tensor, places: np.ndarray) -> Tensor:
    return paddle.gather(rows, paddle.to_tensor(places)) if len(places) else _no_rows(rows)


def _no_rows(like: Tensor) -> Tensor:
    """Made directly, since Paddle 2.6 cannot gather, slice or join tensors with no rows."""
    return paddle.to_tensor(np.empty((0, like.shape[1]), np.float32))
