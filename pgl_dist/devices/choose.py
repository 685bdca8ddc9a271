"""Decides whether a job runs on the CPU or on a GPU.

| Engine    | One GPU needs  | Several need    |
|-----------|----------------|-----------------|
| `fused`   | CuPy           | CuPy and Paddle |
| `auto`    | CuPy or Paddle | Paddle          |
| `program` | Paddle         | Paddle          |

Paddle here is a GPU build that has code for the cards. GNNs count as `program`.
"""

import logging
import os
from importlib.util import find_spec

from pgl_dist.devices import cuda
from pgl_dist.devices.driver import Gpu, visible_gpus
from pgl_dist.devices.host import has_nvidia_driver, own_gpu, placement
from pgl_dist.devices.paddle_build import build_obstacle, trial_obstacle
from pgl_dist.errors import UserError

log = logging.getLogger(__name__)


def choose_device(wanted: str, engine: str = "program") -> str:
    """Settles this rank's `device` key to "cpu" or "gpu". `engine` is a config's `gpu_engine`."""
    return "cpu" if wanted == "cpu" else _settle(wanted, _obstacle(engine, placement().size))


def choose_device_for_ranks(wanted: str, engine: str, ranks: int) -> str:
    """`choose_device` for a launcher of several local ranks. It takes no memory on their cards."""
    if wanted == "cpu":
        return "cpu"
    gpus = visible_gpus()[:ranks]
    device = _settle(wanted, _launch_obstacle(engine, gpus))
    if device == "gpu" and len(gpus) < ranks:
        raise UserError(
            f"--ranks {ranks} needs a GPU a rank, and only {len(gpus)} can be seen. Use "
            f"--ranks {len(gpus)}, or set device=cpu."
        )
    return device


def paddle_obstacle() -> str | None:
    """Why Paddle cannot use this rank's GPU, or None if it can."""
    own = visible_gpus()[own_gpu() :][:1]
    return build_obstacle(own) or (trial_obstacle() if own else _no_gpu())


def _settle(wanted: str, obstacle: str | None) -> str:
    if obstacle is None:
        return "gpu"
    advice = "The README says which install suits which card."
    if wanted == "gpu":
        raise UserError(f"device=gpu, but {obstacle}. {advice}")
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if has_nvidia_driver() and not hidden_on_purpose:
        log.warning(
            "THE GPU IS NOT USED: this host has an NVIDIA driver, but %s. %s Set device=cpu to "
            "silence this.",
            obstacle,
            advice,
        )
    return "cpu"


def _obstacle(engine: str, ranks: int) -> str | None:
    if engine == "fused":
        return cuda.obstacle() or (_for_nccl(paddle_obstacle()) if ranks > 1 else None)
    if engine == "program":
        return paddle_obstacle()
    if ranks > 1:
        return _for_nccl(paddle_obstacle())
    for_cupy = cuda.obstacle()
    if for_cupy and not has_nvidia_driver():  # which spares the search for Paddle's wheels
        return _no_gpu()
    for_paddle = for_cupy and paddle_obstacle()
    if for_paddle:
        return f"{for_cupy}, and {for_paddle}" if visible_gpus() else _no_gpu()
    return None


def _launch_obstacle(engine: str, gpus: list[Gpu]) -> str | None:
    if not gpus:
        return _no_gpu()
    if engine == "fused":
        if find_spec("cupy") is None:
            return "CuPy is not installed (add the extra cuda12 or cuda13)"
        if old := [gpu for gpu in gpus if gpu.capability < cuda.OLDEST_CARD]:
            return f"our kernels need sm_{cuda.OLDEST_CARD}, which the {old[0]} lacks"
    return _for_nccl(build_obstacle(gpus))


def _for_nccl(obstacle: str | None) -> str | None:
    return obstacle and f"several GPUs talk through Paddle, and {obstacle}"


def _no_gpu() -> str:
    if not has_nvidia_driver():
        return "this host has no NVIDIA driver"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return f"the driver finds no GPU {own_gpu()}"
    return f"CUDA_VISIBLE_DEVICES='{visible}' leaves no GPU {own_gpu()}"
