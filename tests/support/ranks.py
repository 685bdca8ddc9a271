"""Starts real ranks, on loopback."""

import multiprocessing
import os
import runpy
import secrets
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import wait
from pathlib import Path

from pgl_dist.distributed.launch import rank_environment
from pgl_dist.distributed.sockets import reserved_port

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.rank_template"])


def start_fleetrun(ranks, *command, options=(), device="cpu"):
    logs = tempfile.mkdtemp(prefix="logs-", dir=".")
    words = [sys.executable, "-m", "paddle.distributed.launch", *options, "--host", "127.0.0.1"]
    words += ["--log_dir", logs, "--nproc_per_node", ranks]
    if device == "cpu":
        words += ["env", "CUDA_VISIBLE_DEVICES="]
    if str(command[0]).endswith(".py"):
        words += [sys.executable, "-u"]
    return subprocess.Popen(
        [str(word) for word in (*words, *command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, timeout=240):
    """Waits for a process that must succeed, and returns its output."""
    try:
        output = process.communicate(timeout=timeout)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def on_ranks(ranks, function, *arguments):
    """Calls a test module's top-level function on CPU ranks, and returns rank 0's output.

    Each rank is a process with fleetrun's variables, forked from one that has imported Paddle.
    A test of fleetrun itself takes `start_fleetrun` or `start_command`, at ten times the cost.
    """
    with reserved_port() as port:
        environments = [rank_environment(rank, ranks, port, "cpu") for rank in range(ranks)]
        return _fork_ranks(environments, function, arguments)


def _fork_ranks(environments, function, arguments):
    folder = Path(tempfile.mkdtemp(prefix="logs-", dir="."))
    logs = [folder / f"workerlog.{rank}" for rank in range(len(environments))]
    call = function.__code__.co_filename, function.__name__, arguments
    processes = [
        _FORKS.Process(target=_be_rank, args=(environment, log, *call))
        for environment, log in zip(environments, logs, strict=True)
    ]
    for process in processes:
        process.start()
    try:
        running = processes
        while running and not any(process.exitcode for process in processes):
            wait([process.sentinel for process in running])
            running = [process for process in running if process.exitcode is None]
        for process in running:  # a rank has failed, and the cause may be in another's log
            process.join(2)
    finally:
        for process in processes:
            process.kill()
            process.join()
    outputs = [log.read_text(errors="replace") if log.exists() else "" for log in logs]
    codes = [process.exitcode for process in processes]
    assert not any(codes), "\n".join([f"The ranks' exit codes are {codes}.", *outputs])
    return outputs[0]


def on_gpu_ranks(ranks, function, *arguments):
    """`on_ranks` through fleetrun, with a GPU a rank. Arguments travel by repr."""
    module = function.__code__.co_filename
    code = f"import runpy; runpy.run_path({module!r})[{function.__name__!r}](*{arguments!r})"
    return finish(start_fleetrun(ranks, sys.executable, "-u", "-c", code, device="gpu"))


def _be_rank(environment, log, module, function, arguments):
    import numpy as np
    import paddle

    os.environ.clear()
    os.environ.update(environment)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    # Ranks that forked would otherwise agree on draws that fleetrun's ranks do not.
    np.random.seed()
    paddle.seed(secrets.randbits(31))
    runpy.run_path(module)[function](*arguments)


def start_command(*words):
    return subprocess.Popen(
        [sys.executable, "-m", "pgl_dist", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def free_port():
    """One below Linux's ephemeral ports, so that no connection takes it before its server does."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", 10000 + secrets.randbelow(22000)))
            except OSError:
                continue
            return probe.getsockname()[1]
