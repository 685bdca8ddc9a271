"""This process's settings that cannot be taken back, and how it starts another Python."""

import atexit
import gc
import os
import sys
from pathlib import Path

_owned = False


def own_process() -> None:
    """Declares that this process exists for one command, and has no caller to disturb."""
    global _owned
    _owned = True
    os.environ.setdefault("GLOG_minloglevel", "2")  # only the errors of Paddle's C++ log
    gc.set_threshold(100_000)  # imports make many objects, and none of them is garbage
    atexit.register(gc.freeze)  # or Python would search all its modules for garbage as it exits


def is_own_process() -> bool:
    return _owned


def python_command(module: str) -> list[str]:
    """`python -m MODULE`, except that it would import files from the working folder first."""
    paths = [path for path in sys.path if path]
    paths.append(str(Path(__file__).parents[2]))  # in case this package was found through ""
    run = f"runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-c", f"import sys; sys.path[:] = {paths!r}; import runpy; {run}"]
