"""Defers Ctrl-C and SIGTERM to a moment when a checkpoint can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pgl_dist.devices.host import placement
from pgl_dist.errors import Stopped


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields a list that gains each signal. A second Ctrl-C interrupts at once.

    A second SIGTERM does not, because fleetrun sends three.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    except Stopped:
        if placement().size > 1:
            before[signal.SIGTERM] = signal.SIG_IGN  # this rank is ending: let it say why
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if received:  # after the last step, so nothing has acted on it yet
        signal.raise_signal(received[0])
