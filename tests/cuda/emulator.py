"""A Device on the CPU, which runs the very text that NVRTC is given.

New memory holds NaN, and a queued copy to the host arrives only when the host waits for it. Under
AddressSanitizer each array is an allocation of its exact size.
"""

import copy
import ctypes
import hashlib
import os
import subprocess
import threading
import weakref
from collections import deque
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from pgl_dist.devices.device import Device
from pgl_dist.devices.kernel import signatures
from tests.cuda.cards import CARDS
from tests.support.paths import ROOT

HERE = Path(__file__).parent
ORDERS = ("forward", "backward", "shuffled")
_ONE_LAUNCH = threading.Lock()  # the fibers' state is not for two threads
LIBC = ctypes.CDLL(None)
SANITIZED = hasattr(LIBC, "__asan_init")
_CHECKS = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
_FLAGS = ["-std=c++20", "-shared", "-fPIC", "-fno-math-errno", "-fno-strict-aliasing"]
_FLAGS += ["-mf16c", "-ftls-model=initial-exec", *(_CHECKS if SANITIZED else ["-O3"])]


@cache
def _library(source, *flags, mode=ctypes.DEFAULT_MODE):
    command = ["g++", *_FLAGS, *flags, "-x", "c++", "-"]
    text = "".join([source, *command, (HERE / "emulated_cuda.h").read_text()])
    path = ROOT / "build" / "emulator" / f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
        subprocess.run([*command, "-o", draft], input=source.encode(), env=environment, check=True)
        draft.rename(path)
    return ctypes.CDLL(str(path), mode)


class _Memory:
    def __init__(self, nbytes):
        pointer = ctypes.c_void_p()
        if LIBC.posix_memalign(ctypes.byref(pointer), 256, ctypes.c_size_t(nbytes)):
            raise MemoryError
        self.address = ctypes.memset(pointer, 0xFF, nbytes)
        weakref.finalize(self, LIBC.free, pointer)


def _allocate(nbytes):
    memory = _Memory(nbytes)
    return memory.address, memory


class EmulatedDevice(Device):
    def __init__(self, order="forward", capability=90, total_bytes=2**33):
        card = replace(CARDS[capability], name=f"emulated {CARDS[capability].name}")
        super().__init__(card, _allocate)
        self._order, self._total_bytes = ORDERS.index(order), total_bytes
        self._fibers = _library((HERE / "fibers.cpp").read_text(), mode=ctypes.RTLD_GLOBAL)
        self._undelivered, self._received = deque(), 0
        self.log = []  # the name of each launch, and "wait" each time that the host waits

    def second_queue(self):
        self.synchronize()
        other = copy.copy(self)
        other._undelivered, other._received = deque(), 0
        return other

    def use_stream(self, address):
        self.synchronize()

    def record(self):
        return SimpleNamespace(synchronize=partial(self._deliver, self._received))

    def _deliver(self, count):
        self.log.append("wait")
        while self._received - len(self._undelivered) < count:
            target, values = self._undelivered.popleft()
            target[...] = values

    def receive(self, pinned, source):
        values = np.empty_like(pinned)
        super().receive(values, source)
        self._undelivered.append((pinned, values))
        self._received += 1

    def fill_bytes(self, target, value):
        ctypes.memset(target.address, value, target.nbytes)

    def pinned(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.view(np.uint8).fill(0xFF)
        return array

    def _free_bytes(self):
        return self._total_bytes - self.usage.now

    def launcher(self, source, kernel):
        exports = "".join(f"\nEMULATED_KERNEL({name})" for name in signatures(source))
        arch = f"-D__CUDA_ARCH__={10 * self.card.capability}"
        library = _library(source + exports, "-include", str(HERE / "emulated_cuda.h"), arch)
        sizes = (ctypes.c_int * 64)()
        count = library[f"sizes_{kernel}"](sizes)

        def launch(blocks, threads, shared_bytes, values):
            assert [value.nbytes for value in values] == sizes[:count], kernel
            assert 0 < blocks < 2**31 and shared_bytes <= self.card.shared_bytes_per_block
            arrays = [np.array(value) for value in values]
            pointers = (ctypes.c_void_p * count)(*(array.ctypes.data for array in arrays))
            self.log.append(kernel)
            with _ONE_LAUNCH:
                self._fibers.emulated_launch(
                    library[f"call_{kernel}"], pointers, blocks, threads, shared_bytes, self._order
                )

        return launch

    def _copy(self, target, source, nbytes):
        ctypes.memmove(target, source, nbytes)

    _copy_on_second_stream = _copy


def plug_in(monkeypatch, device):
    """Makes `device` the GPU that jobs in this process find."""
    from pgl_dist.devices import cuda

    monkeypatch.setattr(cuda, "obstacle", lambda: None)
    monkeypatch.setattr(cuda, "open_device", cache(lambda: device))
    return device
