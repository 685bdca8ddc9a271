"""Imports Paddle, quietly and only when a job needs it."""

import gc
import logging
import warnings
from functools import cache
from typing import Any

from pgl_dist.devices.host import variable_restored
from pgl_dist.errors import UserError


@cache
def import_paddle() -> Any:
    """Paddle takes over a second and 280 MB to import, so only code that needs it calls this."""
    # The import switches on INFO for the root logger, which belongs to the application.
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    collecting = gc.isenabled()
    gc.disable()  # collections find nothing, and take a quarter of the import's time
    try:
        # It also sets OMP_NUM_THREADS=1, which later libraries and child processes would obey.
        with warnings.catch_warnings(), variable_restored("OMP_NUM_THREADS"):
            warnings.filterwarnings("ignore", message="No ccache found")
            import paddle
    except ModuleNotFoundError as error:
        if error.name != "paddle":
            raise
        raise UserError("This job needs Paddle: pip install 'paddlepaddle==3.3.*'") from None
    finally:
        if collecting:
            gc.enable()
    root.setLevel(level)
    root.handlers[:] = handlers
    return paddle
