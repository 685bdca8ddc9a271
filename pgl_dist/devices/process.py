"""Settings that cannot be taken back, and so are made only in the command line's own process."""

import atexit
import gc
import os

_owned = False


def own_process() -> None:
    """Declares that this process exists for one command, and has no caller to disturb."""
    global _owned
    _owned = True
    os.environ.setdefault("GLOG_minloglevel", "2")  # only the errors of Paddle's C++ log
    gc.set_threshold(20_000)  # imports make many objects, and none of them is garbage
    atexit.register(gc.freeze)  # or Python would search all its modules for garbage as it exits


def is_own_process() -> bool:
    return _owned
