"""Several ranks in a fleet collective group: gloo on CPUs, NCCL on GPUs.

CPU ranks of one host pass NumPy arrays through shared memory instead.
"""

import itertools
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from pgl_dist.devices.host import Placement
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import tensor_on_array
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.host_link import link_host
from pgl_dist.distributed.lifeline import end_with_launcher
from pgl_dist.distributed.start import start_fleet
from pgl_dist.distributed.watchdog import HostWatch, watch_hosts
from pgl_dist.errors import LostRank, Stopped, UserError

# What Paddle raises when a peer's socket closes depends on the call and the version.
_PADDLE_ERRORS = (OSError, RuntimeError, ValueError, SystemError)
# The line of such an error that blames the link: from the system, the store, gloo, NCCL and shared
# memory. A static program passes gloo's error on as a bare std::exception, while its operators'
# own errors keep their text. Any other error is the rank's own.
_BROKEN_LINK = re.compile(
    r".*((reset|closed) by peer|Broken pipe|Connection (refused|timed out)|No route to host"
    r"|Network is unreachable|TCP (receive|send) error"
    r"|gloo.*((?i:timed? ?out)|Socket (unexpectedly )?closed|Read error|writev)"
    r"|remote process exited|ncclRemoteError|rank \d+ has left|^std::exception$).*"
)
_rounds = itertools.count()


class FleetGroup(Group):
    is_fleet = True

    def __init__(self, device: str, place: Placement) -> None:
        end_with_launcher()
        super().__init__(device, place)
        self._paddle = import_paddle()
        try:
            self._store = start_fleet(self.device)
        except _PADDLE_ERRORS as error:
            if not _BROKEN_LINK.search(str(error)):  # then the fault is this rank's own
                raise
            raise self._lost_contact(error) from error
        self._watch: HostWatch | None = None
        try:
            self._watch = watch_hosts(self)
        except UserError as refusal:
            self.leave(refusal)
            raise
        self.link = link_host(self)

    def describe(self) -> str:
        backend = "NCCL" if self.device == "gpu" else "gloo"
        if self.link:
            backend += " and shared memory"
        return f"{self.size} ranks on {self.device.upper()} with {backend}"

    def all_reduce(self, array: np.ndarray) -> None:
        if not array.flags.c_contiguous:
            raise ValueError("all_reduce needs a contiguous array")
        if not array.size:
            return
        with self.communicating(self.reduce_cost(array.nbytes)):
            if self.link:
                self.link.all_reduce(array)
                return
            tensor = self.tensor(array)
            self._paddle.distributed.all_reduce(tensor)
        if self.device == "gpu":
            array[...] = tensor.numpy()

    def all_gather(self, array: np.ndarray) -> np.ndarray:
        if not array.size:
            return np.empty((self.size, *array.shape), array.dtype)
        parts: list[Any] = []
        with self.communicating(array.nbytes * (self.size - 1)):
            array = np.ascontiguousarray(array)
            if self.link:
                return self.link.all_gather(array)
            self._paddle.distributed.all_gather(parts, self.tensor(array))
        return np.stack([part.numpy() for part in parts])

    def gather_json(self, value: Any = None) -> list[Any]:
        name = f"pgl-dist/{next(_rounds)}"
        with self.communicating():
            self._store.set(f"{name}/{self.rank}", json.dumps(value))
            self._store.add(name, 1)
            self._await_count(name, self.size)
            return [json.loads(self._store.get(f"{name}/{rank}")) for rank in range(self.size)]

    def wait(self) -> None:
        if self.link:
            with self.communicating():
                self.link.barrier()
        else:
            super().wait()

    def leave(self, failure: BaseException | None) -> None:
        in_good_order = failure is None or self.all_are_leaving
        if in_good_order:
            # The store lives in rank 0, which must therefore be the last to go.
            name = f"pgl-dist/{next(_rounds)}"
            with suppress(*_PADDLE_ERRORS):
                self._store.add(name, 1)
                if self.rank == 0:
                    self._await_count(name, self.size)
        elif not isinstance(failure, LostRank):
            kind = "" if isinstance(failure, UserError | Stopped) else f"{type(failure).__name__}: "
            with suppress(*_PADDLE_ERRORS):
                self._store.set("pgl-dist/failure", f"Rank {self.rank} failed: {kind}{failure}")
                self._store.add("pgl-dist/failed", 1)
        if self.link:  # last, so that a rank which notices finds the cause in the store
            self.link.close()
        if self._watch:
            self._watch.close(in_good_order=in_good_order)

    def tensor(self, array: np.ndarray) -> Any:
        """On a CPU the tensor shares the array's memory. On a GPU it is a copy."""
        if self.device == "gpu":
            return self._paddle.to_tensor(array)
        return tensor_on_array(array)

    @contextmanager
    def communicating(self, nbytes: int = 0) -> Iterator[None]:
        """Counts the traffic of a call to Paddle, and reports a broken link by its cause."""
        try:
            yield
        except LostRank:
            raise
        except _PADDLE_ERRORS as error:
            if not _BROKEN_LINK.search(str(error)):
                raise
            self._loss_of_contact = self._lost(error)
            raise self._loss_of_contact from error
        self.count_traffic(nbytes)

    def _lost(self, error: BaseException) -> LostRank:
        with suppress(*_PADDLE_ERRORS):
            if failure := self._posted_failure():
                return LostRank(failure)
        return self._lost_contact(error)

    def _lost_contact(self, error: BaseException) -> LostRank:
        found = _BROKEN_LINK.search(str(error))
        reason = found[0].strip() if found else error
        return LostRank(
            f"Rank {self.rank} lost contact with another rank, which was killed, has failed or is "
            f"cut off. See the other ranks' logs. The link says: {reason}"
        )

    def _posted_failure(self) -> str | None:
        failed = self._store.add("pgl-dist/failed", 0)
        return self._store.get("pgl-dist/failure").decode() if failed else None

    def _await_count(self, name: str, count: int) -> None:
        # The store's own wait has a time limit, and is deaf to signals and to a peer's failure.
        pause = 1e-4
        while self._store.add(name, 0) < count:
            if failure := self._posted_failure():
                raise LostRank(failure)
            time.sleep(pause)
            pause = min(pause * 1.5, 0.02)
