"""This process's settings that cannot be taken back, and how it starts another Python."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_owned = False
_SET_PATH = "import sys; sys.path[:] = "  # how the code of a `python_command` begins
# A library reads its variable once, as it is loaded. The user's own value comes first.
_VARIABLES = {
    "GLOG_minloglevel": "2",  # only the errors of Paddle's C++ log
    # An idle thread spins for 2^20 cycles. By default it holds a core for a tenth of a second.
    "OPENBLAS_THREAD_TIMEOUT": "20",
    "PYDANTIC_DISABLE_PLUGINS": "1",  # or it would search every installed package for them
}


def own_process() -> None:
    """Declares that this process exists for one command, and has no caller to disturb."""
    global _owned
    _owned = True
    for name, value in _VARIABLES.items():
        os.environ.setdefault(name, value)
    gc.set_threshold(100_000)  # imports make many objects, and none of them is garbage
    atexit.register(gc.freeze)  # or Python would search all its modules for garbage as it exits


def run_and_exit(command: Callable[[], object]) -> None:
    """Runs the one command of an owned process, which ends by raising SystemExit.

    After a success Python does not take the time to dismantle its modules. It still waits for all
    threads, and runs all exit handlers.
    """

    def run() -> None:
        command()

    # CPython keeps frames in chunks of 16 KB, and maps and unmaps one at each call that crosses a
    # chunk's end, which nested imports may do thousands of times. A huge frame gets a chunk of
    # twice its size, whose other half then holds all deeper frames.
    run.__code__ = run.__code__.replace(co_stacksize=1 << 16)
    try:
        run()
    except SystemExit as end:
        # These two hold devices and peers. A user's model, which needs Paddle, may hold open files.
        holds_more = sys.modules.keys() & {"paddle", "cupy"}
        if end.code == 0 and _was_started_directly() and not holds_more:
            atexit.register(_leave)  # the last to be registered is the first to run
        raise


def _was_started_directly() -> bool:
    """Any other program, such as a profiler, may go on and end with a status of its own."""
    first, second, *_ = [*sys.orig_argv[1:], "", ""]
    if first == "-c":
        return second.startswith(_SET_PATH)
    return (first, second) == ("-m", "pgl_dist") or Path(first).name == "pgl-dist"


def _leave() -> None:
    atexit.unregister(_leave)
    atexit._run_exitfuncs()
    with suppress(OSError, ValueError, AttributeError):  # a broken stream is left to Python
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def is_own_process() -> bool:
    return _owned


def python_command(module: str) -> list[str]:
    """`python -m MODULE`, except that it would import files from the working folder first."""
    paths = [path for path in sys.path if path]
    paths.append(str(Path(__file__).parents[2]))  # in case this package was found through ""
    run = f"runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-c", f"{_SET_PATH}{paths!r}; import runpy; {run}"]
