"""Times whole processes, and prints tables of results."""

import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pgl_dist.devices.host import default_threads, simd_path

PGL_DIST = [sys.executable, "-m", "pgl_dist"]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float  # of the largest process
    output: str
    own_mb: float = 0.0  # the same without mapped files, which the system can reclaim


class ProcessFailed(SystemExit):
    """Ends the benchmark with the process's output, unless it is caught. `reason` is one line."""

    def __init__(self, words: Sequence[str], reason: str, output: str = "") -> None:
        super().__init__(f"{' '.join(words)} failed:\n{output[-3000:] or reason}")
        self.reason = reason


def measure(command: Sequence[object], environment: dict[str, str] | None = None) -> Measurement:
    words = list(map(str, command))
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        try:
            process = subprocess.Popen(
                words, stdout=log, stderr=log, env={**os.environ, **(environment or {})}
            )
        except OSError as error:
            raise ProcessFailed(words, f"{words[0]}: {error.strerror}") from None
        ended = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            own_mb = pool.submit(_peak_own_mb, process.pid, ended)
            try:
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - began
            finally:
                ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise ProcessFailed(words, _reason(process.returncode, output), output)
    return Measurement(
        seconds,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024),
        output,
        own_mb.result(),
    )


def _peak_own_mb(pid: int, ended: threading.Event) -> float:
    """Of the process or of its largest child. Linux keeps no such peak, so it is sampled."""
    most = 0
    while not ended.wait(0.1):
        with suppress(OSError):
            children = Path(f"/proc/{pid}/task/{pid}/children")
            for process in [pid, *(children.read_text().split() if children.exists() else [])]:
                status = Path(f"/proc/{process}/status").read_text()
                sizes = re.findall(r"(?:RssAnon|RssShmem|VmPTE):\s*(\d+)", status)
                most = max(most, sum(map(int, sizes)))
    return most / 1024


def _reason(code: int, output: str) -> str:
    if code < 0:  # such as a wheel that was built for a newer CPU
        return signal.strsignal(-code) or f"signal {-code}"
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower()]
    return (errors or lines or [f"exit status {code}"])[-1][:200]


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {default_threads()} cores, {simd_path()}"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, as the manual shows it. A short row is filled with empty cells."""
    print(f"\n{title} ({hardware()})\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = [str(cell).replace("|", "\\|") for cell in row] + [""] * (len(header) - len(row))
        print(f"| {' | '.join(cells)} |", flush=True)
