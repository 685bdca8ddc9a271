"""Defers Ctrl-C and SIGTERM to a moment when a checkpoint can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pgl_dist.devices.host import placement
from pgl_dist.errors import Stopped
from pgl_dist.progress import deferred_signals


class Signals:
    """Notes each signal in `received`. A second Ctrl-C interrupts at once.

    A second SIGTERM does not, because fleetrun sends three.
    """

    def __init__(self, received: list[int]) -> None:
        self.received = received
        self._error: Callable[[int], Stopped] | None = None

    def stop_deferring(self, error: Callable[[int], Stopped]) -> None:
        """Once all is saved, the next signal raises `error(signal)` wherever the job is."""
        self._error = error
        if self.received:
            self.handle(self.received.pop(0), None)

    def handle(self, number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.received.append(number)
        error, self._error = self._error, None
        if error:
            raise error(number)

    def close(self) -> None:
        """`error` refers to the job, whose tables would otherwise stay until a collection."""
        self._error = None


@contextmanager
def catch_signals() -> Iterator[Signals]:
    if threading.current_thread() is not threading.main_thread():
        yield Signals([])
        return
    signals = Signals(deferred_signals)
    before = {n: signal.signal(n, signals.handle) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield signals
    except Stopped:
        if placement().size > 1:
            before[signal.SIGTERM] = signal.SIG_IGN  # this rank is ending: let it say why
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        deferred_signals.clear()
