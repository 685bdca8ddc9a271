"""A CUDA device as our kernels need it: memory, one stream of work, and launches.

Nothing here needs Paddle. CupyDevice is the real one, and the tests have an emulated one.
"""

import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

# A copy to pinned memory is several times as fast, but the system has little of it to spare.
_PINNED_BYTES = range(1 << 20, 1 << 27)


@dataclass(frozen=True)
class Card:
    name: str
    capability: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes_per_block: int  # the most that a kernel may ask for
    shared_bytes_per_multiprocessor: int


@dataclass(frozen=True)
class Allocation:
    """It is freed with the last array that refers to it."""

    handle: Any  # the allocator's own object


@dataclass(frozen=True)
class DeviceArray:
    """A C-contiguous array in a device's memory."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    memory: Allocation

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "DeviceArray":
        """A view of consecutive rows."""
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise IndexError("a view of a device array takes consecutive rows")
        address = self.address + start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return DeviceArray(
            address, (max(0, stop - start), *self.shape[1:]), self.dtype, self.memory
        )

    def reshape(self, *shape: int) -> "DeviceArray":
        """A view of the first values."""
        view = DeviceArray(self.address, shape, self.dtype, self.memory)
        if view.nbytes > self.nbytes:
            raise ValueError(f"an array of the shape {self.shape} has no view of {shape}")
        return view


class Event(Protocol):
    def synchronize(self) -> None:
        """Waits for the work that was queued before the event."""


# Queues a kernel, from its blocks, threads a block, bytes of shared memory and arguments.
Launcher = Callable[[int, int, int, Sequence[np.generic]], None]
# From a number of bytes to their address, and the object that keeps them allocated.
Allocator = Callable[[int], tuple[int, Any]]


@dataclass
class Usage:
    """The bytes that a card's arrays take, over all its queues."""

    now: int = 0
    peak: int = 0

    def add(self, nbytes: int) -> None:
        self.now += nbytes
        self.peak = max(self.peak, self.now)


class Device(ABC):
    """Work runs in the order in which it is queued. A method waits only if it says so."""

    def __init__(self, card: Card, allocate: Allocator) -> None:
        self.card = card
        self.allocate = allocate
        self.usage = Usage()
        self._shared: WeakValueDictionary[tuple[int, int], DeviceArray] = WeakValueDictionary()
        # Makes the allocator give back what it keeps of freed arrays.
        self.release: Callable[[], None] = lambda: None

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        nbytes = max(1, math.prod(shape) * np.dtype(dtype).itemsize)
        address, handle = self.allocate(nbytes)
        memory = Allocation(handle)
        self.usage.add(nbytes)
        weakref.finalize(memory, self.usage.add, -nbytes)
        return DeviceArray(address, tuple(shape), np.dtype(dtype), memory)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        self.fill_bytes(array, 0)
        return array

    def upload(self, values: np.ndarray) -> DeviceArray:
        """A copy on the device. It waits."""
        array = self.empty(values.shape, values.dtype)
        self.write(array, values)
        return array

    def upload_once(self, values: np.ndarray) -> DeviceArray:
        """For an array that never changes, as a graph's. A copy that is still in use serves."""
        name = values.ctypes.data, values.nbytes
        array = self._shared.get(name)
        if array is None:
            array = self._shared[name] = self.upload(values)
            weakref.finalize(array, lambda _: None, values)  # so that no other takes its address
        return array

    def write(self, target: DeviceArray, values: np.ndarray) -> None:
        """Copies from any host memory. It waits."""
        source = np.ascontiguousarray(values, target.dtype)
        self._copy(target.address, source.ctypes.data, _same_size(target, source))
        self.synchronize()

    def download(self, source: DeviceArray) -> np.ndarray:
        """A copy on the host. It waits."""
        allocate = self.pinned if source.nbytes in _PINNED_BYTES else np.empty
        values = allocate(source.shape, source.dtype)
        self.receive(values, source)
        self.synchronize()
        return values

    def send(self, target: DeviceArray, pinned: np.ndarray) -> None:
        """Copies from `pinned` memory while the queued work runs, and before any later work.

        No queued work may use `target`, and `pinned` must stay as it is until a later event.
        """
        self._copy_on_second_stream(target.address, pinned.ctypes.data, _same_size(target, pinned))

    def receive(self, pinned: np.ndarray, source: DeviceArray) -> None:
        """Queues a copy into `pinned` memory, which may be read after a later event."""
        self._copy(pinned.ctypes.data, source.address, _same_size(source, pinned))

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        self._copy(target.address, source.address, _same_size(target, source))

    def synchronize(self) -> None:
        """Waits for all queued work."""
        self.record().synchronize()

    def free_bytes(self) -> int:
        self.release()
        return self._free_bytes()

    @abstractmethod
    def second_queue(self) -> "Device":
        """Waits, and gives the same card with a stream of its own, for another thread."""

    @abstractmethod
    def use_stream(self, address: int) -> None:
        """Waits, and queues all later work on another library's cudaStream_t."""

    @abstractmethod
    def record(self) -> Event: ...

    @abstractmethod
    def fill_bytes(self, target: DeviceArray, value: int) -> None: ...

    @abstractmethod
    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Host memory that the device copies to and from without the host's help."""

    @abstractmethod
    def _free_bytes(self) -> int: ...

    @abstractmethod
    def launcher(self, source: str, kernel: str) -> Launcher:
        """Compiles CUDA C++ for this card, if that is not yet done, and finds one kernel in it."""

    @abstractmethod
    def _copy(self, target: int, source: int, nbytes: int) -> None:
        """Queues a copy between any two addresses."""

    @abstractmethod
    def _copy_on_second_stream(self, target: int, source: int, nbytes: int) -> None:
        """Starts a copy on a second stream, and makes later work wait for it."""


def _same_size(array: DeviceArray, other: DeviceArray | np.ndarray) -> int:
    scattered = isinstance(other, np.ndarray) and not other.flags.c_contiguous
    if scattered or (array.nbytes, array.dtype) != (other.nbytes, other.dtype):
        raise ValueError(f"a copy needs contiguous {array.dtype} of the shape {array.shape}")
    return array.nbytes
