"""The ranks of a job. All of them must call these methods in the same order, from one thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pgl_dist.devices.host import Placement
from pgl_dist.errors import LostRank

if TYPE_CHECKING:
    from pgl_dist.distributed.host_link import HostLink

Result = TypeVar("Result")


class Group:
    """A group of one rank, which needs no Paddle. FleetGroup and HostGroup have several."""

    is_fleet = False

    def __init__(self, device: str, place: Placement | None = None) -> None:
        place = place or Placement()
        self.device = device
        self.rank, self.size = place.rank, place.size
        self.local_rank, self.local_size = place.local_rank, place.local_size
        self.on_one_host = place.local_size == place.size
        self.bytes_sent = 0
        self.collectives = 0  # the calls that sent them
        self._loss_of_contact: LostRank | None = None
        self.link: HostLink | None = None  # shared memory, where a collective takes microseconds
        self.all_are_leaving = False  # set before an error that all ranks raise at the same point

    @property
    def chunks_a_call(self) -> float:
        """How much of a table a rank should move in one collective, in storage's chunks.

        In shared memory a piece is best kept in the cache. Elsewhere it must hide a call's latency.
        """
        if self.link:
            return 1 / 16
        return 4 if self.device == "gpu" else 1 / 2

    def describe(self) -> str:
        return f"1 rank on {self.device.upper()}"

    def all_reduce(self, array: np.ndarray) -> None:
        """Sums a contiguous array over the ranks, in place."""

    def all_gather(self, array: np.ndarray) -> np.ndarray:
        """Each rank's array, all of one shape, stacked in the order of the ranks."""
        return array[None]

    def gather_json(self, value: Any = None) -> list[Any]:
        """Each rank's small JSON value. Unlike a collective, this waits for as long as it takes."""
        return [value]

    def wait(self) -> None:
        """Call this after uneven work: a collective on gloo gives up after 30 seconds."""
        self.gather_json()

    def on_first(self, action: Callable[[], Any]) -> Any:
        """Runs `action` on rank 0 while the others wait. All get its JSON result."""
        return self.gather_json(action() if self.rank == 0 else None)[0]

    def first_on_each_host(self, action: Callable[[], Result]) -> Result:
        """Runs `action` on one rank a host, then on the rest, who may find its work in a cache."""
        if self.local_rank:
            self.wait()
        result = action()
        if not self.local_rank:
            self.wait()
        self.wait()
        return result

    def reduce_cost(self, nbytes: int) -> int:
        """The bytes that each rank sends in a ring all-reduce."""
        return 2 * nbytes * (self.size - 1) // self.size

    @contextmanager
    def communicating(self, nbytes: int = 0) -> Iterator[None]:
        """Goes around any call that sends `nbytes` to other ranks."""
        yield

    def count_traffic(self, nbytes: int) -> None:
        self.bytes_sent += nbytes
        self.collectives += nbytes > 0

    def leave(self, failure: BaseException | None) -> None:
        """Ends this rank's part in a job."""
