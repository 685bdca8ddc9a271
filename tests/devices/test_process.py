"""A library call leaves its caller's process as it was."""

import ast
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
from importlib import import_module
from unittest.mock import Mock

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import pgl_dist
from pgl_dist.cli import main
from pgl_dist.devices import host, process
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import get_threads, set_threads
from tests.support.jobs import JOBS
from tests.support.paths import ROOT


def process_state():
    paddle = import_paddle()
    return {
        "threads": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "flags": paddle.get_flags(
            ["FLAGS_new_executor_serial_run", "FLAGS_eager_delete_tensor_gb"]
        ),
        "paddle": (paddle.get_device(), paddle.in_dynamic_mode(), paddle.get_default_dtype()),
        "gradients": paddle.is_grad_enabled(),
        "seed": paddle.get_rng_state("cpu")[0].current_seed(),
    }


@pytest.fixture
def particular_caller():
    """One whose settings are neither Paddle's defaults nor a job's."""
    import_module("sklearn")  # whose own import sets KMP_INIT_AT_FORK
    paddle, threads = import_paddle(), get_threads()
    set_threads(3)
    paddle.set_default_dtype("float64")
    # More threads than cores crash some builds of OpenBLAS.
    with paddle.no_grad(), threadpool_limits(min(2, host.default_threads()), "blas"):
        paddle.enable_static()
        yield
        paddle.disable_static()
    paddle.set_default_dtype("float32")
    set_threads(threads)


@pytest.mark.older_stack
@pytest.mark.parametrize(
    ("trainer", "more"),
    [(name, {"engine": "program"} if name == "skipgram" else {}) for name in JOBS]
    + [("skipgram", {"engine": "program", "optimizer": "sgd", "learning_rate": 1e30})],
)
def test_a_job_gives_back_what_it_changed(particular_caller, trainer, more):
    recipe, keys = JOBS[trainer]
    before = process_state()
    if "learning_rate" in more:
        with pytest.raises(pgl_dist.UserError, match="learning_rate"):
            pgl_dist.train(recipe, **keys | more, epoch=2, threads=2)
    else:
        pgl_dist.train(recipe, **keys | more, epoch=1, threads=2)
    after = process_state()
    after["threads"] = {path: after["threads"][path] for path in before["threads"]}
    assert after == before
    assert get_threads() == 3


@pytest.mark.slow
def test_the_first_import_of_paddle_leaves_the_variables_that_others_obey():
    names = ["OMP_NUM_THREADS", "GLOG_minloglevel", "MKL_DEBUG_CPU_TYPE"]
    code = (
        "import json, os; from pgl_dist.devices.paddle_runtime import use_paddle; "
        "use_paddle('cpu'); print(json.dumps(list(os.environ)))"
    )
    environment = {name: value for name, value in os.environ.items() if name not in names}
    variables = json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))
    assert not set(variables) & set(names)


@pytest.mark.skipif(sys.platform != "linux", reason="tunes glibc")
@pytest.mark.parametrize("arguments", [None, ["--version"]])
def test_only_the_command_line_tunes_malloc(monkeypatch, arguments):
    libc = Mock()
    monkeypatch.setattr(process, "_owned", False)
    monkeypatch.setattr(process, "atexit", Mock())
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(sys, "argv", ["pgl-dist", "--version"])
    with pytest.raises(SystemExit):
        main(arguments)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: libc)
    host.keep_freed_memory()
    assert libc.mallopt.called == (arguments is None)


QUICK_EXIT = """
import atexit, os, sys, threading
from pgl_dist.devices.process import run_and_exit

class Global:
    def __del__(self, write=os.write):
        write(1, b"dismantled")

def command():
    atexit.register(print, "later")
    threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
    sys.exit(int(sys.argv[1]))

kept = Global()
atexit.register(print, "earlier")
try:
    run_and_exit(command)
except SystemExit as end:
    sys.exit(7 if sys.argv[0].endswith("wrapper") else end.code)
"""


@pytest.mark.older_stack
@pytest.mark.parametrize(
    ("program", "own", "status"), [("pgl-dist", 0, 0), ("pgl-dist", 3, 3), ("wrapper", 0, 7)]
)
def test_a_quick_exit_keeps_the_status_the_threads_and_the_handlers(tmp_path, program, own, status):
    (tmp_path / program).write_text(QUICK_EXIT)
    done = subprocess.run([sys.executable, tmp_path / program, str(own)], capture_output=True)
    printed = b"thread\nlater\nearlier\n" + (b"dismantled" if status else b"")
    assert (done.returncode, done.stdout, done.stderr) == (status, printed, b"")


def test_our_own_ways_to_start_python_may_exit_quickly(monkeypatch):
    ours = [process.python_command("pgl_dist"), ["python", "-m", "pgl_dist", "doctor"]]
    for words in [*ours, ["python"], ["python", "-c", "import a"], ["python", "-m", "cProfile"]]:
        monkeypatch.setattr(sys, "orig_argv", words)
        assert process._was_started_directly() == (words in ours)


def private_names(source):
    """Paddle's private modules, underscore names reached from `paddle`, and private methods."""
    modules = {"base", "core", "fluid", "framework", "libpaddle", "pir", "collective"}
    methods = {"append_op", "stream_base", "_ptr", "_share_data_with", "_executor_cache"}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            path = re.sub(r"\w*_paddle(\(\))?", "paddle", ast.unparse(node))
            paths = [re.split(r"[])]", path)[-1]]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            paths = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
        else:
            continue
        for *before, last in (path.split(".") for path in paths):
            names = [*before, last][before.index("paddle") :] if "paddle" in before else []
            hidden = [n for n in names if n in modules or (n[:1] == "_" and n[-2:] != "__")]
            if hidden or last in methods:
                yield ".".join([*before, last])


@pytest.mark.slow
def test_private_paddle_names_are_in_one_module():
    for line in ("paddle._C_ops", "import_paddle().base", "from paddle.base import x", "t._ptr()"):
        assert list(private_names(line)), line
    files = [*ROOT.glob("pgl_dist/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    found = {file.name: names for file in files if (names := {*private_names(file.read_text())})}
    assert list(found) == ["paddle_private.py"], found
