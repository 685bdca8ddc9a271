"""Runs a sampler in processes of its own."""

import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Generic, TypeVar

from pgl_dist.errors import JobError

Batch = TypeVar("Batch")


class SamplerProcesses(Generic[Batch]):
    """Process i makes steps i, i + processes, and so on, and hands each over through a pipe.

    They are forked, so they share the graph's memory. A full pipe holds a process back. Only the
    trainer reads a pipe, so when it dies, however it dies, the next write ends the process.
    """

    def __init__(self, make: Callable[[int], Batch], steps: range, processes: int) -> None:
        context = multiprocessing.get_context("fork")
        self._steps = steps
        self._pipes: list[Connection] = []
        self.processes: list[BaseProcess] = []
        for index in range(min(processes, len(steps))):
            reader, writer = context.Pipe(duplex=False)
            self._pipes.append(reader)
            arguments = (make, steps[index::processes], writer, self._pipes)
            process = context.Process(target=_serve, args=arguments, daemon=True)
            with warnings.catch_warnings():  # a sampler uses nothing of the other threads'
                warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
                process.start()
            writer.close()
            self.processes.append(process)

    def batches(self) -> Generator[Batch, None, None]:
        for number in range(len(self._steps)):
            index = number % len(self._pipes)
            try:
                batch = self._pipes[index].recv()
            except (EOFError, OSError):
                process = self.processes[index]
                process.join(5)
                raise JobError(
                    f"Sampler process {process.pid} ended with status {process.exitcode}. If "
                    "memory ran out, lower sample_workers or batch_size, then set resume=true."
                ) from None
            yield batch

    def close(self) -> None:
        for pipe, process in zip(self._pipes, self.processes, strict=True):
            process.kill()
            process.join()
            pipe.close()


def _serve(
    make: Callable[[int], object], steps: range, pipe: Connection, readers: Sequence[Connection]
) -> None:
    for reader in readers:
        reader.close()
    # A terminal signals the whole group, and the trainer still needs a batch before it can stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    try:
        for step in steps:
            pipe.send(make(step))
    except BrokenPipeError:
        os._exit(0)
