"""Every stored folder has a JSON file that states the version of its format."""

import json
from pathlib import Path
from typing import Any

from pgl_dist.errors import UserError

RUN_FORMAT = 3
CHECKPOINT_FORMAT = 2


class NewerFormat(UserError):
    """The files are sound, but this release is too old for them."""


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is missing or damaged ({error}).") from None
    if version > newest:
        raise NewerFormat(
            f"{path} has format {version}, and this release reads up to {newest}. Upgrade pgl-dist."
        )
    return dict(content)
