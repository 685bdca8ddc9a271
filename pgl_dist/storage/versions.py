"""Every stored folder has a JSON file that states the version of its format."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.errors import UserError
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.checksums import Damaged

RUN_MARKER, RUN_FORMAT = "run.json", 4
CHECKPOINT_FORMAT = 2
_SEALED_SINCE = 3  # the format of runs, graphs and partitions alike


class NewerFormat(UserError):
    """The files are sound, but this release is too old for them."""


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        is_newer = content["format"] > newest
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is missing or damaged ({error}).") from None
    if is_newer:
        raise NewerFormat(
            f"{path} has format {content['format']}, and this release reads up to {newest}. "
            "Upgrade pgl-dist."
        )
    return dict(content)


def write_sealed(path: Path, content: Mapping[str, Any]) -> None:
    """Writes JSON that holds its own checksum."""
    write_json(path, {**content, "checksum": digest(content)})


def read_sealed(path: Path, newest: int) -> dict[str, Any]:
    content = read_versioned(path, newest)
    is_sealed = "checksum" in content or content["format"] >= _SEALED_SINCE
    if is_sealed and content.pop("checksum", None) != digest(content):
        raise Damaged(path)
    return content


def read_run_marker(run: Path) -> dict[str, Any]:
    return read_sealed(run / RUN_MARKER, RUN_FORMAT)


def digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
