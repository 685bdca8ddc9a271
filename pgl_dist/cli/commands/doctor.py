"""The command that checks an installation. Each check imports what it needs, which may fail."""

import os
import platform
import tempfile
from collections.abc import Callable
from importlib import metadata
from typing import Any

import typer

from pgl_dist._version import __version__
from pgl_dist.devices.process import python_command
from pgl_dist.errors import JobError

_TINY_JOB = ["dataset=generated:nodes=200", "epoch=2", "batch_size=8", "eval_every=0"]


class _Absent(Exception):
    """What a check needs is not on this host, which is no fault."""


def doctor() -> None:
    """Check this installation by running tiny jobs."""
    print(f"pgl-dist {__version__}, Python {platform.python_version()}, {platform.platform()}")
    checks: dict[str, Callable[[], str]] = {
        "kernels": _kernels,
        "NVIDIA driver": _driver,
        "cards": _cards,
        "CuPy": _cupy,
        "Paddle": _paddle,
        "NCCL": _nccl,
        "data cache": _cache,
        "fused engine": lambda: _train("engine=fused", "device=cpu"),
        "fused engine on a GPU": _fused_on_gpu,
        "program engine": lambda: _train_with_paddle("engine=program"),
        "2 ranks": lambda: _train_with_paddle("engine=program", "--ranks=2"),
    }
    failed = False
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except _Absent as reason:
            print(f"absent  {name}: {reason}", flush=True)
        except Exception as error:
            print(f"FAILED  {name}: {error}", flush=True)
            failed = True
    raise typer.Exit(failed)


def _kernels() -> str:
    from pgl_dist.devices import host

    return f"{host.simd_path()}, {host.default_threads()} thread(s)"


def _driver() -> str:
    from pgl_dist.devices import driver

    if (version := driver.driver_version()) is None:
        raise _Absent("jobs run on the CPU")
    return f"runs CUDA up to {version}"


def _cards() -> str:
    from pgl_dist.devices import driver

    if not (gpus := driver.visible_gpus()):
        raise _Absent("none can be seen")
    return ", ".join(map(str, gpus))


def _cupy() -> str:
    from pgl_dist.devices import cuda, driver

    # Each CUDA version has a wheel of its own name.
    found = {f"{d.name} {d.version}" for d in metadata.distributions() if _is_cupy(d.name)}
    if not found:
        raise _Absent("the extra cuda12 or cuda13 adds it, for the fused engine on a GPU")
    names = " and ".join(sorted(found))
    if len(found) > 1:
        raise JobError(f"{names} overwrite each other. Uninstall both, then install one.")
    if driver.visible_gpus() and (obstacle := cuda.obstacle()):
        raise JobError(f"{names} is installed, but {obstacle}")
    return names


def _is_cupy(name: str | None) -> bool:
    return (name or "").replace("_", "-").partition("-cuda")[0] == "cupy"


def _paddle() -> str:
    from pgl_dist.devices import choose, driver, host, paddle_build

    if len(host.paddle_wheels()) > 1:
        raise JobError(
            "paddlepaddle and paddlepaddle-gpu overwrite each other. Uninstall both, then "
            "install one."
        )
    paddle = _installed_paddle()
    if not paddle.is_compiled_with_cuda():
        return f"{paddle.__version__}, built for CPUs"
    if driver.visible_gpus() and (obstacle := choose.paddle_obstacle()):
        raise JobError(obstacle)
    cards = "".join(f", sm_{capability}" for capability in paddle_build.compiled_capabilities())
    return f"{paddle.__version__}, built for CUDA {paddle.version.cuda()}{cards}"


def _installed_paddle() -> Any:
    from pgl_dist.devices import host, paddle_import

    if not host.paddle_wheels():
        raise _Absent("GNNs, engine=program and several ranks need Paddle")
    return paddle_import.import_paddle()


def _nccl() -> str:
    from pgl_dist.devices import driver, host, paddle_build

    if not host.paddle_wheels() or not _installed_paddle().is_compiled_with_cuda():
        raise _Absent("several GPUs need it, and a GPU build of Paddle")
    if version := paddle_build.nccl_version():
        return version
    missing = "several GPUs need it, and Paddle finds no libnccl.so"
    raise JobError(missing) if len(driver.visible_gpus()) > 1 else _Absent(missing)


def _cache() -> str:
    from pgl_dist.data.cache.folder import cache_folder

    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()):
        return str(cache_folder())


def _fused_on_gpu() -> str:
    from pgl_dist.devices import cuda

    if obstacle := cuda.obstacle():
        raise _Absent(obstacle)
    return _train("engine=fused", "device=gpu")


def _train_with_paddle(*arguments: str) -> str:
    _installed_paddle()
    return _train(*arguments)


def _train(*arguments: str) -> str:
    import subprocess

    from pgl_dist.distributed.join import SEPARATE_JOBS
    from pgl_dist.runs.run import load_run

    words = [*python_command("pgl_dist"), "train", "deepwalk", *_TINY_JOB, *arguments]
    environment = {**os.environ, SEPARATE_JOBS: "1"}  # a scheduler may check each of its hosts
    with tempfile.TemporaryDirectory() as folder:
        words.append(f"output={folder}/run")
        job = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
        if job.returncode:
            raise JobError(job.stderr.strip().rpartition("error: ")[2])
        result = load_run(f"{folder}/run").result
    first, last = result["loss"]
    if not last < first:
        raise JobError(f"the loss did not fall: {first:.3f}, then {last:.3f}")
    return f"the loss fell from {first:.3f} to {last:.3f} on {result['device'].upper()}"
