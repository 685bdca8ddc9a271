"""What this process runs on, found out without importing Paddle."""

import ctypes
import os
import platform
import resource
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from pgl_dist._native.graph import simd_paths
from pgl_dist.devices import cgroups
from pgl_dist.devices.process import is_own_process
from pgl_dist.errors import UserError

_job_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@dataclass(frozen=True)
class Placement:
    """This process's place in the job."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1


def placement() -> Placement:
    """As fleetrun or `--ranks` has set it. A process that was started directly is the only rank."""
    return Placement(
        rank=int(os.environ.get("PADDLE_TRAINER_ID", 0)),
        size=int(os.environ.get("PADDLE_TRAINERS_NUM", 1)),
        local_rank=int(os.environ.get("PADDLE_LOCAL_RANK", 0)),
        local_size=int(os.environ.get("PADDLE_LOCAL_SIZE", 1)),
    )


def default_threads() -> int:
    """The running job's `threads`, or this rank's share of the cores that the process may use."""
    if threads := _job_threads.get():
        return threads
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *cgroups.core_limits()]) // placement().local_size)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Inside it, `default_threads` gives this number. None leaves that as it is."""
    token = _job_threads.set(threads or _job_threads.get())
    try:
        yield
    finally:
        _job_threads.reset(token)


def cache_home() -> Path:
    """The user's folder for caches, or a private temporary one if the home cannot be written."""
    # Path's own methods would raise for a user who has no home, or may not enter it.
    home = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"))  # noqa: PTH111
    # An image may hold datasets in a home that is read-only.
    if os.path.isdir(home / "pgl-dist") or _can_write(home):  # noqa: PTH112
        return home
    return _temporary_home()


@contextmanager
def home_with(folder: str) -> Iterator[None]:
    """For a library that must write to ~/FOLDER. If it cannot, HOME is a temporary one in here."""
    with variable_restored("HOME"):
        if not _can_write(Path(os.path.expanduser("~"), folder)):  # noqa: PTH111
            os.environ["HOME"] = str(_temporary_home())
        yield


def _can_write(folder: Path) -> bool:
    """Makes the folder if it is missing."""
    if not folder.is_absolute():  # the user has no home
        return False
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _temporary_home() -> Path:
    folder = Path(tempfile.gettempdir(), f"pgl-dist-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise UserError(
            f"The home folder cannot be written, and {folder} is open to other users. Set HOME "
            "to a folder of your own."
        )
    return folder


def simd_path() -> str:
    """The vector path that kernels take: the widest, unless PGL_DIST_SIMD names another."""
    paths = simd_paths()
    path = os.environ.get("PGL_DIST_SIMD", paths[0])
    if path not in paths:
        raise UserError(f"PGL_DIST_SIMD is '{path}', but this CPU runs only: {', '.join(paths)}.")
    return path


def is_amd_with_avx2() -> bool:
    info = Path("/proc/cpuinfo")
    return info.exists() and "AuthenticAMD" in info.read_text() and "avx2" in simd_paths()


def keep_freed_memory() -> None:
    """Tells glibc to reuse large freed blocks, if this process is the command line's own.

    Paddle allocates each operator's output anew. By default a large one is mapped and unmapped
    each time, and faulting its pages in costs as much as the arithmetic. glibc cannot take
    these settings back, so a library call goes without them.
    """
    if is_own_process() and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**30), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def variable_restored(name: str) -> Iterator[None]:
    """Puts an environment variable back as it was."""
    before = os.environ.get(name)
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if before is not None:
            os.environ[name] = before


def paddle_wheels() -> dict[str, str]:
    """The installed Paddle wheels and their versions."""
    found = {}
    for name in ("paddlepaddle", "paddlepaddle-gpu"):
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def has_nvidia_driver() -> bool:
    """By its library, since WSL and some sandboxes have no /proc/driver/nvidia."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def own_gpu() -> int:
    """The number of this rank's GPU among the visible ones, as its launcher has set it."""
    return int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112


def peak_rss_mb() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would include the parent's peak from before exec
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    unit = 2**20 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
