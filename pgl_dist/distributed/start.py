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

from pgl_dist.devices.host import placement
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import rendezvous_store
from pgl_dist.devices.paddle_runtime import static_mode, use_paddle
from pgl_dist.distributed.sockets import tuning_new_sockets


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


def _await_store(seconds: float = 3.0) -> None:
    """A rank that finds rank 0 not yet listening would sleep 3 seconds before it tried again."""
    host, _, port = os.environ.get("PADDLE_MASTER", "").rpartition(":")
    deadline = time.monotonic() + seconds
    while placement().rank and port.isdecimal() and time.monotonic() < deadline:
        with suppress(OSError), socket.socket() as probe:
            probe.settimeout(seconds)
            probe.bind(("", 0))
            if probe.getsockname()[1] != int(port):  # or it would connect to itself
                probe.connect((host, int(port)))
                return
        time.sleep(0.02)


@cache
def start_fleet(device: str) -> Store:
    """Returns the rendezvous store. A process joins once, however many jobs it runs."""
    paddle = import_paddle()
    os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if device == "gpu" else "gloo"
    use_paddle(device)
    _await_store()
    # Only this order is reliable: fleet.init in dynamic mode often hangs at 3 ranks or more.
    with tuning_new_sockets(), signals_held(), _quiet(), _polite_threads():
        paddle.distributed.init_parallel_env()
        with static_mode():
            paddle.distributed.fleet.init(is_collective=True)
    use_paddle(device)
    return Store(rendezvous_store())
