"""Starts local ranks through fleetrun, and speaks for them as one command."""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pgl_dist.devices.host import paddle_wheels, placement
from pgl_dist.distributed.lifeline import JOB_FOLDER, LIFELINE
from pgl_dist.errors import UserError
from pgl_dist.storage.atomic import write_json, write_text

_RUN_FOLDER = "run-folder"
_MEMORY_HINT = " The system kills a process when memory runs out."


@dataclass(frozen=True)
class Failure:
    code: int  # the exit status
    message: str
    is_cause: bool = True  # false if the rank only noticed that another had stopped
    run_folder: str | None = None  # if a run had begun


def report_to_launcher(failure: Failure) -> bool:
    """In a rank of `launch`, hands over the failure, so that it is shown once and not N times."""
    if folder := os.environ.get(JOB_FOLDER):
        with suppress(OSError):
            name = f"failure-{time.time_ns()}-{placement().rank}.json"
            write_json(Path(folder, name), asdict(failure))
            return True
    return False


def report_run_folder(path: Path) -> None:
    """In a rank of `launch`, says that a run has begun, so that a restart can resume it."""
    if folder := os.environ.get(JOB_FOLDER):
        write_text(Path(folder, _RUN_FOLDER), str(path))


def fleetrun_command(
    ranks: int, device: str, log_folder: Path, program: Sequence[str], options: Sequence[str] = ()
) -> list[str]:
    """Runs `program` on each rank. It needs `rank_environment`. `options` are fleetrun's own."""
    options = [*options, "--host", "127.0.0.1", "--log_dir", str(log_folder)]
    options += ["--nproc_per_node", str(ranks)]
    if device == "cpu":
        hidden = ["env", "CUDA_VISIBLE_DEVICES=", *program]
        return [sys.executable, "-m", "pgl_dist.distributed.cpu_fleetrun", *options, *hidden]
    # Without --devices, rank N takes the Nth visible GPU.
    return [sys.executable, "-m", "paddle.distributed.launch", *options, *program]


def rank_environment(device: str) -> dict[str, str]:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    environment.setdefault("OMP_NUM_THREADS", "1")  # the ranks share the cores
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    return environment


def launch(arguments: Sequence[str], ranks: int, device: str) -> Failure | None:
    """Runs `pgl-dist ARGUMENTS` on each rank, and relays the output of rank 0.

    A single rank is started without fleetrun, and so needs no Paddle.
    """
    if ranks > 1 and not paddle_wheels():
        raise UserError(
            f"--ranks {ranks} needs Paddle, which is not installed. Drop --ranks, or install it "
            "as the README says."
        )
    # fleetrun writes the whole environment to its log folder, so that folder is a private one.
    with tempfile.TemporaryDirectory(prefix="pgl-dist-") as name:
        folder = Path(name)
        command = [sys.executable, "-u", "-m", "pgl_dist", *arguments]
        # PADDLE_LOG_DIR tells a rank that it has a launcher to end with.
        environment = {**rank_environment(device), JOB_FOLDER: name, "PADDLE_LOG_DIR": name}
        first_log = own_log = folder / "workerlog.0"
        if ranks > 1:
            command, own_log = fleetrun_command(ranks, device, folder, command), folder / "fleetrun"
        with (folder / LIFELINE).open("w") as lifeline, own_log.open("w") as log:
            fcntl.flock(lifeline, fcntl.LOCK_EX)
            process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
            received = _relay(process, first_log)
        failure = _failure(folder, ranks, process.returncode, received)
        if failure and (folder / _RUN_FOLDER).exists():
            return replace(failure, run_folder=(folder / _RUN_FOLDER).read_text(encoding="utf-8"))
        return failure


def _relay(process: subprocess.Popen[bytes], log: Path) -> int | None:
    """Copies `log` to our output until fleetrun ends. Returns any signal that was passed on."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        process.kill() if signal.SIGINT in received else process.terminate()
        received.append(number)

    before = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    log.touch()
    try:
        with log.open(errors="replace") as lines:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                print(lines.read(), end="", flush=True)
                if process.returncode is not None:
                    return received[0] if received else None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _failure(folder: Path, ranks: int, code: int, received: int | None) -> Failure | None:
    if code == 0:
        return None
    reports = [Failure(**json.loads(p.read_text())) for p in sorted(folder.glob("failure-*.json"))]
    if cause := next((report for report in reports if report.is_cause), None):
        return cause
    if received:
        return Failure(128 + received, "Stopped.")
    if ranks == 1:
        return _killed(0, -code) if code < 0 else Failure(1, f"Rank 0 exited with status {code}.")
    if code < 0:
        return Failure(1, f"fleetrun was killed by {signal.Signals(-code).name}.")
    log = (folder / "fleetrun").read_text(errors="replace")
    if ended := re.search(r"Container rank (\d+) status failed .*? code -(\d+)", log, re.S):
        return _killed(int(ended[1]), int(ended[2]))
    if reports:
        # fleetrun names only its first failed rank, which may be one that merely lost a peer.
        silent = [str(r) for r in range(ranks) if not any(folder.glob(f"failure-*-{r}.json"))]
        message = f"Rank {' or '.join(silent)} was killed, or has crashed.{_MEMORY_HINT}"
        return Failure(1, message) if silent else reports[0]
    tail = log.rpartition("ERROR LOG DETAIL")[2].splitlines()[-30:]
    return Failure(1, "\n".join([f"fleetrun exited with status {code}:", *tail]))


def _killed(rank: int, signal_number: int) -> Failure:
    name = signal.Signals(signal_number).name
    hint = _MEMORY_HINT if name == "SIGKILL" else ""
    return Failure(1, f"Rank {rank} was killed by {name}.{hint}")
