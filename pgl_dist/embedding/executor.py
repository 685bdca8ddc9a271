"""Paddle's Executor, set up to run one small program many times."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pgl_dist.devices.paddle_runtime import import_paddle

# The Executor would run operators on four threads, whatever `threads` says, and free their outputs
# on a fifth. On a CPU that is slower, and takes twice the memory.
_ONE_THREAD = {"FLAGS_new_executor_serial_run": True, "FLAGS_eager_delete_tensor_gb": -1.0}


def one_program_executor(place: Any) -> Any:
    """Every run must have the same program, scope and names of feeds."""
    paddle = import_paddle()
    executor = paddle.static.Executor(place)
    if paddle.framework.in_pir_mode():
        # To find its compiled form, each run would print the whole program to a string.
        cache = executor._executor_cache
        cache.get_pir_program_and_executor = _once(cache.get_pir_program_and_executor)
    return executor


@contextmanager
def operators_in_turn() -> Iterator[None]:
    """Goes around runs on a CPU."""
    paddle = import_paddle()
    before = paddle.get_flags(list(_ONE_THREAD))
    paddle.set_flags(_ONE_THREAD)
    try:
        yield
    finally:
        paddle.set_flags(before)


def _once(function: Callable[..., Any]) -> Callable[..., Any]:
    results: list[Any] = []

    def first_result(*arguments: Any) -> Any:
        if not results:
            results.append(function(*arguments))
        return results[0]

    return first_result
