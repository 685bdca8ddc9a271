"""The CRC-32 of stored files. It is zlib's, from a library that is ten times as fast."""

from pathlib import Path

from zlib_ng.zlib_ng import crc32

_READ_BYTES = 1 << 19  # which stay in the CPU's cache from the read to the sum


def file_checksum(path: Path, start: int = 0, size: int | None = None) -> int:
    """Of a whole file, or of at most `size` bytes from `start` on."""
    checksum, buffer = 0, memoryview(bytearray(_READ_BYTES))
    left = path.stat().st_size if size is None else size
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while count := file.readinto(buffer[:left]):
            checksum = crc32(buffer[:count], checksum)
            left -= count
    return checksum
