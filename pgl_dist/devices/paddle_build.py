"""Whether the installed Paddle can use a card.

Paddle itself only warns about a card that it has no code for, and may then compute zeros.
"""

import ctypes
from collections.abc import Sequence
from functools import cache

import numpy as np

from pgl_dist.devices.driver import Gpu
from pgl_dist.devices.host import own_gpu, paddle_wheels
from pgl_dist.devices.paddle_import import import_paddle

# Paddle 2.6 does not say what it was compiled for. These are in its wheel on PyPI.
_PYPI_CUDA, _PYPI_CAPABILITIES = "11.8", [61, 70, 75, 80, 86]
_INSTALL = "paddlepaddle-gpu 3.3 by Paddle's own install guide"


def build_obstacle(gpus: Sequence[Gpu]) -> str | None:
    """Why the installed Paddle cannot run on all of these cards. It touches none of them."""
    if not (wheels := paddle_wheels()):
        return "Paddle is not installed"
    if set(wheels) == {"paddlepaddle"} or not import_paddle().is_compiled_with_cuda():
        return "this Paddle is built for CPUs only"
    built = compiled_capabilities()
    for gpu in gpus:
        # Code runs on the cards of its own generation that are at least as new.
        if built and not any(gpu.capability // 10 * 10 <= sm <= gpu.capability for sm in built):
            return (
                f"Paddle {import_paddle().__version__} has no code for the {gpu}, only for "
                f"{', '.join(f'sm_{sm}' for sm in built)} (install {_INSTALL}, in a build for "
                "this card)"
            )
    return None


def compiled_capabilities() -> list[int]:
    """The cards that a GPU build of Paddle has code for. Empty if that is unknown."""
    version = import_paddle().version
    if hasattr(version, "cuda_archs"):
        return sorted(map(int, version.cuda_archs() or []))
    return _PYPI_CAPABILITIES if version.cuda() == _PYPI_CUDA else []


@cache
def trial_obstacle() -> str | None:
    """What goes wrong when Paddle takes a small product on this rank's card, if anything.

    This finds what `build_obstacle` cannot: a missing library, or a build of unknown cards.
    """
    paddle, values = import_paddle(), np.arange(4, dtype=np.float32).reshape(2, 2)
    was_static = not paddle.in_dynamic_mode()
    paddle.disable_static()
    try:
        x = paddle.to_tensor(values, place=paddle.CUDAPlace(own_gpu()))
        if np.array_equal((paddle.matmul(x, x) + x).numpy(), values @ values + values):
            return None
        fault = "it computes wrong values"
    except (OSError, RuntimeError, ValueError, SystemError, MemoryError) as error:
        fault = " ".join(str(error).split())
    finally:
        if was_static:
            paddle.enable_static()
    remedy = f"Install {_INSTALL}"
    if paddle.__version__.startswith("2."):
        remedy = (
            f"Paddle 2 needs CUDA {paddle.version.cuda()} and cuDNN {paddle.version.cudnn()} on "
            f"the system, as libcublas.so and libcudnn.so. Install those, or {_INSTALL}"
        )
    return f"Paddle fails on GPU {own_gpu()} ({fault.rstrip('.')}. {remedy})"


def nccl_version() -> str | None:
    """Of the NCCL that a GPU build of Paddle would use, or None if there is none."""
    version = import_paddle().version
    if hasattr(version, "nccl"):  # Paddle 3 installs the NCCL that it was built with
        number = int(version.nccl())
    else:  # Paddle 2 loads the system's, by this name only
        answer = ctypes.c_int()
        try:
            ctypes.CDLL("libnccl.so").ncclGetVersion(ctypes.byref(answer))
        except OSError:
            return None
        number = answer.value
    return f"{number // 10000}.{number % 10000 // 100}.{number % 100}" if number else None
