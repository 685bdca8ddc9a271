"""The CPU ranks of one host, which talk through shared memory and need no Paddle.

Joining fleet takes each rank seconds and hundreds of megabytes, and our own kernels have no use
for it on one host. A job on Paddle's operators, on GPUs or on several hosts takes a FleetGroup.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pgl_dist.devices.host import Placement
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.host_link import HostLink
from pgl_dist.errors import LostRank


class HostGroup(Group):
    link: HostLink

    def __init__(self, place: Placement, file: int) -> None:
        """`file` is shared memory that all ranks have inherited."""
        super().__init__("cpu", place)
        self.link = HostLink(file, self.rank, self.size)
        self.wait()
        self.link.all_have_joined = True

    def describe(self) -> str:
        return f"{self.size} ranks on CPU with shared memory"

    def all_reduce(self, array: np.ndarray) -> None:
        with self.communicating(self.reduce_cost(array.nbytes)):
            self.link.all_reduce(array)

    def all_gather(self, array: np.ndarray) -> np.ndarray:
        if not array.size:
            return np.empty((self.size, *array.shape), array.dtype)
        with self.communicating(array.nbytes * (self.size - 1)):
            return self.link.all_gather(np.ascontiguousarray(array))

    def gather_json(self, value: Any = None) -> list[Any]:
        text = json.dumps(value).encode()
        with self.communicating():
            longest = int(self.link.all_gather(np.array([len(text)])).max())
            texts = self.link.all_gather(np.frombuffer(text.ljust(longest), np.uint8))
        return [json.loads(own.tobytes()) for own in texts]

    def wait(self) -> None:
        with self.communicating():
            self.link.barrier()

    def leave(self, failure: BaseException | None) -> None:
        """The launcher shows the failure."""
        self.link.close()

    @contextmanager
    def communicating(self, nbytes: int = 0) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise LostRank(f"Rank {self.rank} lost contact with another rank: {error}.") from None
        self.count_traffic(nbytes)
