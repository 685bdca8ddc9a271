"""Joins the fleet collective group, and makes its rendezvous store fit to wait on."""

import io
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from functools import cache
from typing import Any

from pgl_dist.devices.host import placement, variable_restored
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import polling_store, rendezvous_store
from pgl_dist.devices.paddle_runtime import static_mode, use_paddle
from pgl_dist.distributed.sockets import LOOPBACK, moved_to_loopback, tuning_new_sockets


@contextmanager
def signals_held() -> Iterator[None]:
    """The store takes an interrupted socket call for a lost peer. Threads that start in here,
    such as the store's server, keep the mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _quiet() -> Iterator[None]:
    """Drops fleet's start-up banners. Its failures are exceptions, and so still show."""
    before = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


@contextmanager
def _polite_threads() -> Iterator[None]:
    """Threads that start in here do not push a running thread off its core when they wake.

    gloo's would do so to the caller that holds its lock, and then spin on it for a time slice.
    """
    polite = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER
    if polite:
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        if polite and os.sched_getscheduler(0) != os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


class Store:
    """Paddle's rendezvous store, safe from signals."""

    def __init__(self, store: Any) -> None:
        self.add, self.set, self.get = map(signals_held(), (store.add, store.set, store.get))


def store_address() -> tuple[str, int]:
    """Where Paddle looks for the rendezvous store, which is in rank 0."""
    endpoints = os.environ.get("PADDLE_MASTER") or os.environ["PADDLE_TRAINER_ENDPOINTS"]
    host, _, port = endpoints.split(",")[0].rpartition(":")
    return host, int(port)


def _keep_to_this_host() -> None:
    """Left alone, fleetrun, gloo and NCCL take an address that other hosts can reach."""
    os.environ["PADDLE_MASTER"] = f"{LOOPBACK}:{store_address()[1]}"
    interface = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)


def _open_private_store() -> None:
    """Paddle's store listens on all interfaces, and its constructor waits for every rank.

    So it is made for one rank, which takes an instant, and is moved before the others can join.
    """
    with (
        moved_to_loopback(store_address()[1]) as spare,
        variable_restored("PADDLE_MASTER"),
        variable_restored("PADDLE_TRAINERS_NUM"),
    ):
        os.environ.update(PADDLE_MASTER=f"{LOOPBACK}:{spare}", PADDLE_TRAINERS_NUM="1")
        store = polling_store()
    store.add("pgl-dist/moved", 1)  # wakes its thread, which was waiting on the old socket


def _await_store(seconds: float = 3.0) -> None:
    """A rank that finds rank 0 not yet listening would sleep 3 seconds before it tried again."""
    host, port = store_address()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError), socket.socket() as probe:
            probe.settimeout(seconds)
            probe.bind(("", 0))
            if probe.getsockname()[1] != port:  # or it would connect to itself
                probe.connect((host, port))
                return
        time.sleep(0.02)


@cache
def start_fleet(device: str) -> Store:
    """Returns the rendezvous store. A process joins once, however many jobs it runs."""
    paddle = import_paddle()
    os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if device == "gpu" else "gloo"
    use_paddle(device)
    place = placement()
    on_one_host = place.local_size == place.size or store_address()[0] == LOOPBACK
    if on_one_host:
        _keep_to_this_host()
    if place.rank:
        _await_store()
    with tuning_new_sockets(), signals_held(), _quiet(), _polite_threads():
        # A caller that has joined by itself already has a store.
        if on_one_host and place.rank == 0 and not paddle.distributed.is_initialized():
            _open_private_store()
        # Only this order is reliable: fleet.init in dynamic mode often hangs at 3 ranks or more.
        paddle.distributed.init_parallel_env()
        with static_mode():
            paddle.distributed.fleet.init(is_collective=True)
    use_paddle(device)
    return Store(rendezvous_store())
