"""Runs METIS in a child process, since it holds Python's lock and answers no Ctrl-C."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np

from pgl_dist.distributed.lifeline import end_with_parent
from pgl_dist.errors import JobError


def in_child_process(cut: Callable[[], np.ndarray]) -> np.ndarray:
    """The child is forked, so it shares the graph's memory."""
    if multiprocessing.current_process().daemon:  # a pool's worker may have no children
        return cut()

    def serve(sender: Connection) -> None:
        end_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
        sender.send(cut())

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=serve, args=[sender])
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        raise JobError(
            f"METIS ended with code {child.exitcode}. If memory ran out, use a larger host, or "
            "partition_method=random."
        ) from None
    finally:
        child.kill()
        child.join()
        receiver.close()
