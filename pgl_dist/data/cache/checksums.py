"""Notices damage in a folder of the cache, whose arrays are mapped and so never parsed."""

import json
import logging
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pgl_dist.devices.host import default_threads
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import write_json

log = logging.getLogger(__name__)

CHECKSUMS = ".checksums.json"  # by file: its size, then the CRC-32 of each block
_BLOCK_BYTES = 32 << 20  # threads take a block each
_READ_BYTES = 1 << 19


def write_checksums(folder: Path) -> None:
    names = [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()]
    write_json(folder / CHECKSUMS, _checksums(folder, sorted(names)))


def has_checksums(folder: Path) -> bool:
    return (folder / CHECKSUMS).exists()


def is_sound(folder: Path) -> bool:
    """Reads every byte, and warns if a file has changed since `write_checksums`."""
    try:
        stored = dict(json.loads((folder / CHECKSUMS).read_bytes()))
        found = _checksums(folder, list(stored))
        changed = [name for name in stored if found[name] != stored[name]]
        problem = f"{changed[0]} does not match its checksum" if changed else None
    except (OSError, ValueError, TypeError) as error:
        problem = str(error)
    if problem and folder.is_dir():  # or another process has just evicted it
        log.warning("The cached %s is damaged (%s), so it is made again.", folder, problem)
    return not problem


def _checksums(folder: Path, names: list[str]) -> dict[str, list[int]]:
    found = {name: [(folder / name).stat().st_size] for name in names}
    blocks = [(name, start) for name in names for start in range(0, found[name][0], _BLOCK_BYTES)]
    with (
        phase(f"Checking {folder}", len(blocks)) as progress,
        ThreadPoolExecutor(default_threads()) as pool,
    ):
        sums = pool.map(lambda block: _block_checksum(folder / block[0], block[1]), blocks)
        for (name, _), checksum in zip(blocks, sums, strict=True):
            found[name].append(checksum)
            progress.advance()
    return found


def _block_checksum(path: Path, start: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(_BLOCK_BYTES // _READ_BYTES):
            checksum = zlib.crc32(file.read(_READ_BYTES), checksum)
    return checksum
