import platform
import sys
import tempfile
from collections.abc import Callable

import typer

from pgl_dist._version import __version__
from pgl_dist.errors import JobError

_TINY_JOB = ["dataset=generated:nodes=200", "epoch=2", "batch_size=8", "eval_every=0"]


def command() -> None:
    """Check this installation by running tiny jobs."""
    print(f"pgl-dist {__version__}, Python {platform.python_version()}, {platform.platform()}")
    checks: dict[str, Callable[[], str]] = {
        "kernels": _kernels,
        "paddle": _paddle,
        "data cache": _cache,
        "fused engine": lambda: _train("engine=fused", "device=cpu"),
        "program engine": lambda: _train("engine=program"),
        "2 ranks": _ranks,
    }
    failed = False
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except Exception as error:
            print(f"FAILED  {name}: {error}", flush=True)
            failed = True
    raise typer.Exit(failed)


def _kernels() -> str:
    from pgl_dist.devices.host import default_threads, simd_path

    return f"{simd_path()}, {default_threads()} thread(s)"


def _paddle() -> str:
    from pgl_dist.devices.choose import choose_device
    from pgl_dist.devices.host import paddle_wheels
    from pgl_dist.devices.paddle_import import import_paddle
    from pgl_dist.devices.paddle_runtime import gpu_count

    if len(paddle_wheels()) > 1:
        raise JobError(
            "paddlepaddle and paddlepaddle-gpu overwrite each other. Uninstall both, then "
            "install one."
        )
    devices = f"{gpu_count()} GPU(s)" if choose_device("auto") == "gpu" else "CPU"
    return f"{import_paddle().__version__} on {devices}"


def _cache() -> str:
    from pgl_dist.data.cache.folder import cache_folder

    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()):
        return str(cache_folder())


def _ranks() -> str:
    from pgl_dist.devices.choose import choose_device
    from pgl_dist.devices.paddle_runtime import gpu_count

    if choose_device("auto") == "gpu" and gpu_count() < 2:
        return "not tried, with only one GPU"
    return _train("engine=program", "--ranks=2")


def _train(*arguments: str) -> str:
    import subprocess

    from pgl_dist.results.run import load_run

    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "pgl_dist", "train", *_TINY_JOB, f"output={folder}/run"]
        job = subprocess.run([*words, *arguments], capture_output=True, text=True, check=False)
        if job.returncode:
            raise JobError(job.stderr.strip().rpartition("error: ")[2])
        result = load_run(f"{folder}/run").result
    first, last = result["loss"]
    if not last < first:
        raise JobError(f"the loss did not fall: {first:.3f}, then {last:.3f}")
    return f"the loss fell from {first:.3f} to {last:.3f} on {result['device'].upper()}"
