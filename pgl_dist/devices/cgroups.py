"""The limits that a container or a scheduler has set on this process, in cgroups v1 and v2."""

from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def memory_limits() -> Iterator[int]:
    """In bytes. The lowest one holds."""
    for folder in _folders("memory"):
        yield from _numbers(folder / "memory.max")
        yield from _numbers(folder / "memory.limit_in_bytes")


def core_limits() -> Iterator[int]:
    """In cores, rounded up. The lowest one holds."""
    for folder in _folders("cpu"):
        numbers = _numbers(folder / "cpu.max")
        numbers += _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        if len(numbers) == 2:
            quota, period = numbers
            yield -(-quota // period)


def _folders(controller: str) -> Iterator[Path]:
    """Of this process's cgroup and all above it. A container may see only the top one."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            top = _ROOT
        elif controller in controllers.split(","):
            top = _ROOT / controller
        else:
            continue
        group = Path(name.lstrip("/"))
        yield from (top / level for level in [group, *group.parents])


def _numbers(file: Path) -> list[int]:
    """It leaves out "max" and -1, which mean no limit."""
    return [int(word) for word in _read(file).split() if word.isdecimal()]


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
