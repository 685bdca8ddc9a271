"""Compiles every kernel for real cards. NVRTC and CuPy need no driver for that."""

import re

import pytest

from pgl_dist.devices.kernel import kernel_source, signatures, source_folder
from tests.cuda.cards import CARDS, REGISTERS_PER_MULTIPROCESSOR

pytestmark = pytest.mark.nvrtc
nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc", reason="needs the extra cuda12")

FILES = sorted(path.name for path in (source_folder() / "cuda").glob("*.cu"))


def compile_for(source, capability):
    """With the options that CuPy adds. Its own compiler would ask the driver for a card."""
    from pgl_dist.devices.cupy_device import COMPILE_OPTIONS

    options = [*COMPILE_OPTIONS, "-ftz=true", "--device-as-default-execution-space"]
    program = nvrtc.createProgram(source, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*options, f"-arch=sm_{capability}", "--ptxas-options=-v"])
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("capability", CARDS)
@pytest.mark.parametrize("file", FILES)
def test_kernels_compile_within_a_cards_limits(file, capability):
    source = kernel_source(file)
    binary, log = compile_for(source, capability)
    assert binary.startswith(b"\x7fELF") and "warning" not in log, log

    reports = re.split(r"Compiling entry function '(\w+)'", log)[1:]
    by_kernel = dict(zip(reports[::2], reports[1::2], strict=True))
    assert by_kernel.keys() == signatures(source).keys()
    for threads, blocks, name in re.findall(r"^PGL_KERNEL\((\d+), (\d+)\)\s+(\w+)", source, re.M):
        report = by_kernel[name]
        blocks = blocks if capability >= 90 else min(int(blocks), 2)  # as prelude.cuh says
        registers = int(re.search(r"Used (\d+) registers", report)[1])
        assert registers * int(threads) * int(blocks) <= REGISTERS_PER_MULTIPROCESSOR, report
        assert int(threads) * int(blocks) <= 1024, name  # on a multiprocessor of sm_75
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report, report
        assert "bytes smem" not in report, report  # all of it is dynamic, and sized for the card
