"""CupyDevice with no GPU: its calls are bound to the signatures of the installed CuPy."""

import inspect
import re
from functools import reduce
from unittest.mock import MagicMock

import numpy as np
import pytest

from pgl_dist.devices import cuda

pytestmark = pytest.mark.nvrtc
cupy = pytest.importorskip("cupy", reason="needs the extra cuda12 or cuda13")

FACTS = {"name": b"H100", "major": 9, "minor": 0, "multiProcessorCount": 132}
FACTS |= {"sharedMemPerBlockOptin": 232448, "sharedMemPerMultiprocessor": 233472}
# What the names in a recorded call stand for, once that call has been made.
RESULTS = {"Device()": "cuda.Device", "Stream()": "cuda.Stream", "Event()": "cuda.Event"}
RESULTS |= {"from_external()": "cuda.Stream", "record()": "cuda.Event"}
RESULTS |= {"RawModule()": "RawModule", "get_function()": "RawKernel"}
RESULTS |= {"MemoryPool()": "cuda.MemoryPool"}


def signature_of(function):
    """Compiled functions state theirs in the first lines of a docstring, with C's types."""
    try:
        return inspect.signature(function)
    except ValueError:
        written = re.findall(r"^[\w.]+\((.*?)\)(?: ->.*)?$", function.__doc__, re.M)[-1]
        parts = [part.partition("=") for part in written.replace("\\", "").split(", ")]
        names = [name.split()[-1] + ("=None" if given else "") for name, given, _ in parts]
        return inspect.signature(eval(f"lambda {', '.join(names)}: None"))


def assert_cupy_takes(path, arguments, keywords):
    parts = re.sub(r"(?<=\))$", ".__call__", path).split(".")
    made = [index for index, part in enumerate(parts) if part.endswith("()")]
    if made:
        parts, arguments = (
            [*RESULTS[parts[made[-1]]].split("."), *parts[made[-1] + 1 :]],
            [0, *arguments],
        )
    function = reduce(getattr, parts, cupy)
    if isinstance(function, type) and not function.__doc__.startswith(f"{parts[-1]}("):
        function, arguments = function.__init__, [0, *arguments]
    if parts[-1] == "__call__":  # whose keywords only its docstring names
        assert all(f"{keyword}=" in function.__doc__ for keyword in keywords)
        keywords, function = {}, lambda self, grid, block, args: None
    signature_of(function).bind(*arguments, **keywords)


@pytest.fixture
def fake(monkeypatch):
    """Stands in for CuPy, and records its calls."""
    from pgl_dist.devices import cupy_device

    fake = MagicMock()
    fake.cuda.runtime.getDeviceProperties.return_value = FACTS
    fake.cuda.Memory.return_value.ptr = fake.cuda.MemoryPool.return_value.malloc().ptr = 4096
    fake.reset_mock()
    fake.cuda.alloc_pinned_memory.side_effect = bytearray
    monkeypatch.setattr(cupy_device, "cupy", fake)
    monkeypatch.setattr(cupy_device, "runtime", fake.cuda.runtime)
    monkeypatch.setattr(cuda, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(cuda, "open_device", cuda.open_device.__wrapped__)
    monkeypatch.setenv("FLAGS_selected_gpus", "3")
    return fake


def test_a_rank_leaves_gpu_0_alone(fake):
    assert cuda.obstacle() is None
    names = [call[0] for call in fake.mock_calls]
    fake.cuda.runtime.setDevice.assert_called_once_with(3)
    assert names.index("cuda.runtime.setDevice") < names.index("cuda.Device().__enter__")


def test_cupy_without_its_compiler_is_an_obstacle(fake):
    fake.RawModule().get_function.side_effect = RuntimeError("libnvrtc.so.12 is not found")
    assert cuda.obstacle() == "CuPy cannot use GPU 3 (libnvrtc.so.12 is not found)"


def test_every_call_fits_cupys_own_signature(fake):
    device = cuda.open_device()
    array, pinned = device.zeros((3,), np.int32), device.pinned((3,), np.int32)
    device.send(array, pinned), device.download(array), device.use_stream(7), device.free_bytes()
    device.launcher("source", "name")(2, 256, 70_000, [np.int32(1)])

    calls = [call for call in fake.mock_calls if not call[0].endswith("__")]
    assert {"cuda.runtime.memcpyAsync", "RawModule().get_function()"} <= {c[0] for c in calls}
    for call in calls:
        assert_cupy_takes(*call)
    with pytest.raises(TypeError):
        assert_cupy_takes("cuda.runtime.memsetAsync", [1, 2, 3], {})
    for name in ["cuda.Device.__enter__", "cuda.Memory.ptr", "cuda.Stream.__enter__"]:
        reduce(getattr, name.split("."), cupy)
    assert cupy.cuda.Device.mem_info and cupy.RawKernel.max_dynamic_shared_size_bytes
    assert cupy.cuda.runtime.memcpyDefault and cupy.cuda.runtime.CUDARuntimeError(2).status == 2
