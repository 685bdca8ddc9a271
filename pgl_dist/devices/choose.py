"""Decides whether a job runs on the CPU or on a GPU."""

import logging

from pgl_dist.devices import cuda
from pgl_dist.devices.host import has_nvidia_driver, paddle_wheels, placement
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import gpu_count
from pgl_dist.errors import UserError

log = logging.getLogger(__name__)


def choose_device(wanted: str, engine: str = "program", ranks: int | None = None) -> str:
    """Settles the `device` key to "cpu" or "gpu". `engine` is a config's `gpu_engine`."""
    if wanted == "cpu":
        return "cpu"
    obstacle = _obstacle(engine, ranks or placement().size)
    if obstacle is None:
        return "gpu"
    advice = "The README says which install suits which card."
    if wanted == "gpu":
        raise UserError(f"device=gpu, but {obstacle}. {advice}")
    if has_nvidia_driver():
        log.warning(
            "THE GPU IS NOT USED: this host has an NVIDIA driver, but %s. %s Set device=cpu to "
            "silence this.",
            *(obstacle, advice),
        )
    return "cpu"


def _obstacle(engine: str, ranks: int) -> str | None:
    """Why the job cannot use a GPU, if it cannot. Several ranks always need Paddle's NCCL."""
    if engine == "fused":
        return cuda.obstacle() or (_paddle_obstacle() if ranks > 1 else None)
    if engine == "program" or ranks > 1:
        return _paddle_obstacle()
    if (for_cupy := cuda.obstacle()) and (for_paddle := _paddle_obstacle()):
        return f"{for_cupy}, and {for_paddle}"
    return None


def _paddle_obstacle() -> str | None:
    if not (wheels := paddle_wheels()):
        return "Paddle is not installed"
    if set(wheels) == {"paddlepaddle"} or not import_paddle().is_compiled_with_cuda():
        return "this Paddle is built for CPUs only"
    return None if gpu_count() else "Paddle sees no GPU (check CUDA_VISIBLE_DEVICES)"
