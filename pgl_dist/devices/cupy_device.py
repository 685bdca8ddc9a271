"""The real Device. This is the only module that calls CuPy."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import DTypeLike

from pgl_dist.devices.device import Card, Device, DeviceArray, Event, Launcher

COMPILE_OPTIONS = ("--std=c++17",)
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
# The driver is slow to allocate, and waits for all queued work to free. So arrays up to this size,
# which come and go with each step, are reused. Larger ones go back to the driver at once.
_MOST_POOLED_BYTES = 1 << 27


class _ForeignStream:
    def __init__(self, address: int) -> None:
        self._address = address

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._address  # the protocol's version first


class CupyDevice(Device):
    """Each call makes this GPU the current one, and then goes back to the one before."""

    def __init__(self, number: int) -> None:
        facts = runtime.getDeviceProperties(number)
        card = Card(
            facts["name"].decode(),
            10 * facts["major"] + facts["minor"],
            facts["multiProcessorCount"],
            facts["sharedMemPerBlockOptin"],
            facts["sharedMemPerMultiprocessor"],
        )
        super().__init__(card, self._allocate)
        self._device = cupy.cuda.Device(number)
        if number:  # or each rank would go back to GPU 0, and so open a context on it
            runtime.setDevice(number)
        self._modules: dict[str, Any] = {}
        self._pool = cupy.cuda.MemoryPool()
        self.release = self._empty_pool
        self._open_streams()

    def _open_streams(self) -> None:
        with self._device:
            self._stream = cupy.cuda.Stream(non_blocking=True)
            self._copy_stream = cupy.cuda.Stream(non_blocking=True)

    def second_queue(self) -> Device:
        self.synchronize()
        other = copy.copy(self)
        other._device = cupy.cuda.Device(self._device.id)  # whose context is not for two threads
        other.allocate = other._allocate
        other._open_streams()
        return other

    def use_stream(self, address: int) -> None:
        self.synchronize()
        with self._device:
            self._stream = cupy.cuda.Stream.from_external(_ForeignStream(address))

    def record(self) -> Event:
        with self._device:
            return self._stream.record(cupy.cuda.Event(disable_timing=True))

    def fill_bytes(self, target: DeviceArray, value: int) -> None:
        with self._device:
            runtime.memsetAsync(target.address, value, target.nbytes, self._stream.ptr)

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        count = math.prod(shape)
        with self._device:
            memory = cupy.cuda.alloc_pinned_memory(max(1, count * np.dtype(dtype).itemsize))
        return np.frombuffer(memory, dtype, count).reshape(shape)

    def _free_bytes(self) -> int:
        return int(self._device.mem_info[0])

    def launcher(self, source: str, kernel: str) -> Launcher:
        with self._device:
            if source not in self._modules:
                self._modules[source] = cupy.RawModule(code=source, options=COMPILE_OPTIONS)
            function = self._modules[source].get_function(kernel)
            # Beyond 48 kB, a kernel must be allowed its shared memory first.
            function.max_dynamic_shared_size_bytes = self.card.shared_bytes_per_block

        def launch(blocks: int, threads: int, shared: int, values: Sequence[np.generic]) -> None:
            with self._device, self._stream:
                function((blocks,), (threads,), tuple(values), shared_mem=shared)

        return launch

    def _allocate(self, nbytes: int) -> tuple[int, Any]:
        """The pool gives a freed array only to the same stream, whose work stays in order."""
        try:
            with self._device, self._stream:
                if nbytes <= _MOST_POOLED_BYTES:
                    memory = self._pool.malloc(nbytes)
                else:
                    self._pool.free_all_blocks()
                    memory = cupy.cuda.Memory(nbytes)
        except (runtime.CUDARuntimeError, MemoryError) as error:
            if getattr(error, "status", _OUT_OF_MEMORY) != _OUT_OF_MEMORY:
                raise
            raise MemoryError(f"The GPU has no room for {nbytes / 2**20:,.0f} MB more.") from None
        return memory.ptr, memory

    def _empty_pool(self) -> None:
        with self._device:
            self._pool.free_all_blocks()

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        with self._device:
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, self._stream.ptr)

    def _copy_on_second_stream(self, target: int, source: int, nbytes: int) -> None:
        stream = self._copy_stream
        with self._device:
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream.ptr)
            self._stream.wait_event(stream.record(cupy.cuda.Event(disable_timing=True)))
