"""Every use of a name that Paddle does not document, for the versions that we test.

A new version of Paddle can break only this module without notice. Check each function against it,
then add it to TESTED_VERSIONS and to setup.py.
"""

import ctypes
import math
import weakref
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError

TESTED_VERSIONS = ("2.6", "3.3")
# Paddle 3 calls a Python operator's functions by their addresses, and does not keep them alive.
_operator_functions: list[dict[str, Callable[..., Any]]] = []
_IDLE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)  # a C++ kernel that does nothing


@cache
def _paddle() -> Any:
    paddle = import_paddle()
    if ".".join(paddle.__version__.split(".")[:2]) not in TESTED_VERSIONS:
        raise UserError(
            f"Paddle {paddle.__version__} is installed, but pgl-dist relies on internals that are "
            f"tested only in Paddle {' and '.join(TESTED_VERSIONS)}. Install one of those: the "
            "README says how."
        )
    return paddle


def get_threads() -> int:
    """What `set_threads` last set. Paddle has no call for it, so this asks its OpenMP library."""
    folder = Path(_paddle().__file__).parent / "libs"
    if not (folder / "libiomp5.so").exists():  # a build without MKL, whose operators take one
        return 1
    return int(ctypes.CDLL(str(folder / "libiomp5.so")).omp_get_max_threads())


def set_threads(count: int) -> None:
    """The threads of Paddle's CPU operators."""
    _paddle().base.core.set_num_threads(count)


def set_host_generator(state: list[Any]) -> None:
    """Takes `paddle.get_rng_state("cpu")`. On 2.6, `set_rng_state` fails if given a device."""
    _paddle().base.core.default_cpu_generator().set_state(state[0])


def rendezvous_store() -> Any:
    """The TCP store that `init_parallel_env` made."""
    return _paddle().base.core.create_or_get_global_tcp_store()


def polling_store() -> Any:
    """Makes that store, with Paddle 2's server, which finds its sockets by number each time."""
    paddle = _paddle()
    if not paddle.__version__.startswith("2."):
        paddle.set_flags({"FLAGS_tcp_store_using_libuv": False})
    return rendezvous_store()


def tensor_on_array(array: np.ndarray) -> Any:
    """A CPU tensor in the array's own memory."""
    paddle = _paddle()
    return paddle.base.core.eager.Tensor(
        value=array, place=paddle.CPUPlace(), zero_copy=True, stop_gradient=True
    )


def feed_on_array(array: np.ndarray) -> Any:
    """A feed in the array's own memory, where the Executor would copy the array itself."""
    paddle = _paddle()
    tensor = paddle.base.Tensor()
    tensor.set(array, paddle.CPUPlace(), True)
    return tensor


def address_of(tensor: Any) -> int:
    """Of an input of a Python operator, whose class depends on the version."""
    return int(tensor.data_ptr() if hasattr(tensor, "data_ptr") else tensor._ptr())


def array_on_tensor(tensor: Any, dtype: type[np.float32 | np.int32]) -> np.ndarray:
    """The memory of an input of a Python operator, which lasts only until that returns."""
    shape = tuple(tensor.shape() if callable(tensor.shape) else tensor.shape)
    memory = (ctypes.c_int32 * math.prod(shape)).from_address(address_of(tensor))
    return np.ndarray(shape, dtype, memoryview(memory))


def pinned_tensor(array: np.ndarray, gpu: int) -> Any:
    """A copy in pinned host memory, which that GPU reads in place. Paddle never frees it."""
    pin = getattr(_paddle().base.core.eager, "to_uva_tensor", None)
    if pin is None:
        raise UserError("This build of Paddle has no pinned tensors. Use cpu or gpu, not uva.")
    return pin(array, gpu)


def current_cuda_stream() -> int:
    """The cudaStream_t that Paddle's operators and collectives are ordered by."""
    return int(_paddle().device.current_stream().stream_base.cuda_stream)


def lend_to_scope(tensor: Any, scope: Any, name: str) -> None:
    """Makes a dynamic-mode tensor's memory that of a static program's persistable."""
    _paddle()
    scope.var(name).get_tensor()._share_data_with(tensor.get_tensor())


def empty_scope(scope: Any, persistables: list[str]) -> None:
    """Its children go too, where an in-place operator's output holds a persistable's memory."""
    scope.drop_kids()
    scope.erase(persistables)


def append_index_add(target: Any, rows: Any, values: Any) -> None:
    """Appends `target[rows] += values` to the static program that is being built.

    paddle.index_add_ and scatter_ would silently leave a parameter as it was.
    """
    paddle = _paddle()
    if paddle.framework.in_pir_mode():
        paddle._C_ops.index_add_(target, rows, values, 0)
    else:
        target.block.append_op(
            type="index_add",
            inputs={"X": target, "Index": rows, "AddValue": values},
            outputs={"Out": target},
            attrs={"axis": 0},
        )


def append_python_operator(
    name: str, method: Callable[..., None], inputs: list[Any], failures: list[BaseException]
) -> Any:
    """Appends an operator that calls `method` with the CPU tensors of `inputs`, to change in place.

    Its output is its first input, of float32: what takes that output runs after it. Paddle would
    print an error and raise another, so it goes to `failures`, and later operators do nothing.
    """
    paddle = _paddle()
    # Paddle never forgets an operator, which must not keep a finished job's tables alive.
    weak_method: Any = weakref.WeakMethod(method)

    def run(*tensors: Any) -> Any:
        try:
            if not failures:
                weak_method()(*tensors)
        except BaseException as failure:
            failures.append(failure)
        return tensors[0]

    shape = list(inputs[0].shape)
    if not paddle.framework.in_pir_mode():
        output = inputs[0].block.create_var(shape=shape, dtype="float32")
        return paddle.static.py_func(run, inputs, output)

    # paddle.static.register_op switches to dynamic mode in each call, and an `inplace_map` crashes.
    def describe_output(*_: Any) -> Any:
        return paddle.static.MetaTensor(shape=shape, dtype=paddle.float32)

    _operator_functions.append({"fn_ptr": run, "infer_meta_fn_ptr": describe_output})
    name = f"{name}_{len(_operator_functions)}"  # a name keeps its first functions
    (output,) = paddle._C_ops._run_python_op(
        *inputs,
        name=name,
        input_names=[f"x{number}" for number in range(len(inputs))],
        output_names=["out"],
        attrs=_operator_functions[-1],
        inplace_map={},
    )
    _pass_for_custom_operator(name)
    return output


def _pass_for_custom_operator(name: str) -> None:
    """Keeps a Python operator from aborting the process when a Predictor is made.

    Paddle 3 lists it for good among the custom C++ operators, all of which a Predictor registers.
    That fails on its attributes, two addresses that no run reads, and on its lack of a kernel.
    Only C++ can change the entry, so this calls `OpMetaInfoMap::Instance()[name][0].Attrs({})`, and
    then `SetKernelFn` with a kernel that nothing runs.
    """
    library = ctypes.CDLL(_paddle().base.libpaddle.__file__)
    address = ctypes.c_void_p

    def call(symbol: str, *arguments: Any) -> Any:
        function = library[f"_ZN6paddle{symbol}"]
        function.restype = ctypes.POINTER(address)
        return function(*arguments)

    string = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
    characters = ctypes.create_string_buffer(name.encode())
    key = (address * 4)(ctypes.addressof(characters), len(name), len(name))  # a std::string
    entries = call(f"13OpMetaInfoMapixERK{string}", call("13OpMetaInfoMap8InstanceEv"), key)
    entry = address(entries[0])  # a std::vector begins with the address of its first item
    call(f"10OpMetaInfo5AttrsEOSt6vectorI{string}SaIS7_EE", entry, (address * 3)())
    call("10OpMetaInfo11SetKernelFnEOPFvPNS_21CustomOpKernelContextEE", entry, ctypes.byref(_IDLE))


def append_all_reduce(value: Any) -> Any:
    """Appends a sum over all ranks to the static program that is being built."""
    paddle = _paddle()
    if paddle.framework.in_pir_mode():
        return paddle._C_ops.all_reduce_(value, 0, paddle.distributed.ReduceOp.SUM)
    if paddle.get_device().startswith("gpu"):
        _open_nccl_ring()
    # Paddle 2.6's own call appends c_allreduce_sum, which does not find a gloo group.
    value.block.append_op(
        type="all_reduce",
        inputs={"x": [value]},
        outputs={"out": [value]},
        attrs={"ring_id": 0, "reduce_type": int(paddle.distributed.ReduceOp.SUM)},
    )
    return value


@cache
def _open_nccl_ring() -> None:
    """Paddle 2.6's operators look up ring 0, which `init_parallel_env` opens only on gloo."""
    _paddle().distributed.collective._init_parallel_env("nccl")


def one_program_executor(place: Any) -> Any:
    """Every run must have the same program, scope and names of feeds."""
    paddle = _paddle()
    executor = paddle.static.Executor(place)
    if paddle.framework.in_pir_mode():
        # To find its compiled form, each run would print the whole program to a string.
        cache = executor._executor_cache
        cache.get_pir_program_and_executor = _once(cache.get_pir_program_and_executor)
    return executor


def _once(function: Callable[..., Any]) -> Callable[..., Any]:
    results: list[Any] = []

    def first_result(*arguments: Any) -> Any:
        if not results:
            results.append(function(*arguments))
        return results[0]

    return first_result
