"""The sizes past which a file is refused. The limits on nodes and ids are in graph/ids.py."""

from pathlib import Path

from pgl_dist.errors import UserError

MAX_LINE_BYTES = 64 << 20
MAX_FEATURE_VALUES = 2**38
# A compressed file may unpack to this many times its size, and always to the floor of its kind.
MAX_UNPACK_RATIO = 500
TEXT_FLOOR = 256 << 20
ARRAY_FLOOR = 4 << 30


def check_unpacked(path: Path, unpacked: int, floor: int) -> None:
    if unpacked > floor and unpacked > MAX_UNPACK_RATIO * path.stat().st_size:
        raise UserError(
            f"{path}: it unpacks to more than {floor >> 20:,} MiB and more than {MAX_UNPACK_RATIO} "
            "times its size, which is the limit. If that is right, give it unpacked."
        )
