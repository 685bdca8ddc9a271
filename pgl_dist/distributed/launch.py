"""Starts the ranks of one host, with fleetrun's variables, and speaks for them as one command.

fleetrun itself would write the environment to its logs, prefer a pod's variables to its flags,
and fail with more CPU ranks than GPUs.
"""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import IO

from pgl_dist.devices.host import paddle_wheels
from pgl_dist.devices.process import python_command
from pgl_dist.distributed.host_link import can_share_memory
from pgl_dist.distributed.lifeline import LAUNCHER, tell_launcher
from pgl_dist.distributed.sockets import LOOPBACK, reserved_port
from pgl_dist.errors import UserError

_GRACE_SECONDS = 10  # once a rank has failed, for the others to notice and end by themselves


@dataclass(frozen=True)
class Failure:
    code: int  # the exit status
    message: str
    is_cause: bool = True  # false if the rank only noticed that another had stopped
    run_folder: str | None = None  # if a run had begun


@dataclass(frozen=True)
class _Rank:
    number: int
    process: subprocess.Popen[bytes]
    reports: IO[str]  # a line of JSON for each
    log: IO[str]  # empty for rank 0, which writes to our own output

    def reported(self) -> dict:
        self.reports.seek(0)
        return {name: value for line in self.reports for name, value in json.loads(line).items()}


def report_to_launcher(failure: Failure) -> bool:
    """In a rank of `launch`, hands over the failure, so that it is shown once and not N times."""
    return tell_launcher(failure=asdict(failure))


def rank_environment(rank: int, ranks: int, port: int, device: str) -> dict[str, str]:
    """Ours, with any place in a scheduler's job replaced by this one."""
    # Paddle only counts the endpoints and finds its own. Nothing listens on them.
    endpoints = [f"{LOOPBACK}:{port + number}" for number in range(ranks)]
    environment = {
        "OMP_NUM_THREADS": "1",  # the ranks share the cores
        **os.environ,
        "PADDLE_MASTER": endpoints[0],
        "PADDLE_NNODES": "1",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        "POD_IP": LOOPBACK,
    }
    for name in ("TRAINER_ID", "GLOBAL_RANK", "LOCAL_RANK", "RANK_IN_NODE"):
        environment[f"PADDLE_{name}"] = str(rank)
    for name in ("TRAINERS_NUM", "GLOBAL_SIZE", "LOCAL_SIZE"):
        environment[f"PADDLE_{name}"] = str(ranks)
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    elif ranks > 1:
        environment["FLAGS_selected_gpus"] = str(rank)
    return environment


def launch(arguments: Sequence[str], count: int, device: str) -> Failure | None:
    """Runs `pgl-dist ARGUMENTS` on `count` ranks, until all have ended."""
    if count > 1 and not paddle_wheels():
        raise UserError(
            f"--ranks {count} needs Paddle, which is not installed. Drop --ranks, or install it "
            "as the README says."
        )
    with ExitStack() as stack:
        port = stack.enter_context(reserved_port())
        memory = -1
        if count > 1 and can_share_memory(device):
            memory = os.memfd_create("pgl-dist")
            stack.callback(os.close, memory)
        ranks = []
        for number in range(count):
            environment = rank_environment(number, count, port, device)
            ranks.append(_start(number, arguments, environment, memory, stack))
        received = _wait([rank.process for rank in ranks])
        failure = _failure(ranks, received)
        return failure and replace(failure, run_folder=ranks[0].reported().get("run_folder"))


def _start(
    number: int,
    arguments: Sequence[str],
    environment: dict[str, str],
    memory: int,
    stack: ExitStack,
) -> _Rank:
    # These files have no names, so that a killed launcher leaves nothing behind.
    reports = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
    log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
    launcher = f"{os.getpid()} {reports.fileno()} {memory}"
    process = subprocess.Popen(
        [*python_command("pgl_dist"), *arguments],
        env={**environment, LAUNCHER: launcher, "PYTHONUNBUFFERED": "1"},
        stdout=log if number else None,
        stderr=log if number else None,
        pass_fds=[file for file in (reports.fileno(), memory) if file >= 0],
        start_new_session=True,  # so that Ctrl-C reaches a rank once, through `_wait`
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return _Rank(number, process, reports, log)


def _wait(processes: list[subprocess.Popen[bytes]]) -> int | None:
    """Until all have ended, or soon after one has failed. Returns any signal that was passed on."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        for process in processes:
            process.send_signal(signal.SIGKILL if signal.SIGINT in received else number)
        received.append(number)

    before = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        last_sound = time.monotonic()
        while time.monotonic() < last_sound + _GRACE_SECONDS:
            codes = [process.poll() for process in processes]
            if None not in codes:
                break
            time.sleep(0.02)
            if not any(codes):
                last_sound = time.monotonic()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return received[0] if received else None


def _failure(ranks: list[_Rank], received: int | None) -> Failure | None:
    if all(rank.process.returncode == 0 for rank in ranks):
        return None
    reports = [rank.reported().get("failure") for rank in ranks]
    failures = [Failure(**report) for report in reports if report]
    cause = next((failure for failure in failures if failure.is_cause), None)
    if received:  # whatever else went wrong, the job must not restart
        return Failure(128 + received, cause.message if cause else "Stopped.")
    if cause:
        return cause
    for rank, report in zip(ranks, reports, strict=True):
        if rank.process.returncode and not report:
            return _crash(rank)
    return failures[0]


def _crash(rank: _Rank) -> Failure:
    code = rank.process.returncode
    if code > 0:
        message = f"Rank {rank.number} exited with status {code}."
    else:
        message = f"Rank {rank.number} was killed by {signal.Signals(-code).name}."
    if code == -signal.SIGKILL:
        return Failure(1, f"{message} The system kills a process when memory runs out.")
    rank.log.seek(0)
    return Failure(1, "\n".join([message, *rank.log.read().splitlines()[-30:]]))
