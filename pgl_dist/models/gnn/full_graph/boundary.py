"""Exchanges a layer's boundary rows, and their gradients, between the ranks."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.exchange import all_to_all, all_to_all_tensor
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.full_graph.region import Region
from pgl_dist.models.gnn.ops.interface import Ops, Tensor

paddle = import_paddle()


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
