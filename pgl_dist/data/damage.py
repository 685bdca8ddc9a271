"""What a library raises on a damaged file, as one message."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgl_dist.errors import UserError


@contextmanager
def reading(path: Path, form: str, *also: type[Exception]) -> Iterator[None]:
    """Turns what a library raises on a damaged file into a message."""
    damage: tuple[type[Exception], ...] = (OSError, ValueError, LookupError, TypeError, EOFError)
    damage += (zipfile.BadZipFile, zlib.error, *also)
    try:
        yield
    except UserError:
        raise
    except damage as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        if "pickle" in reason:
            reason = "it holds pickled Python objects, which could run code. Save plain arrays"
        raise UserError(f"{path}: cannot be read as {form}: {reason}.") from None
