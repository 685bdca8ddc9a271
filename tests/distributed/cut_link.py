"""Cuts the link of one of three hosts while they train, and checks that every host ends.

    python -m tests.distributed.cut_link [skipgram sampled unsupervised full_graph blocked]

The hosts are network namespaces on a private bridge, with no way out of this machine. Each job
then resumes on one rank. It needs Linux, root and iproute2, and takes about two minutes a job.

In the job `blocked`, all ranks are stuck in native code, as in NCCL, which notices nothing. They
must stay alive while the link is up, and only the watchdog can end them once it is cut.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pgl_dist.distributed.sockets import SILENT_SECONDS
from pgl_dist.distributed.watchdog import GRACE_SECONDS
from tests.support.jobs import JOBS
from tests.support.paths import ROOT

HOSTS, LIMIT_SECONDS = 3, 120
EPOCHS = 1_000_000
BLOCKED = """
import ctypes, pathlib, sys
from pgl_dist.distributed.join import join_group
with join_group("cpu") as group:
    group.wait()
    pathlib.Path(sys.argv[1], "run/checkpoint/step-0").mkdir(parents=True, exist_ok=True)
    ctypes.PyDLL(None).sleep(10**6)  # holds Python's lock
"""


def ip(words: str) -> str:
    return subprocess.run(
        ["ip", *words.split()], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def can_make_namespaces() -> bool:
    if not all(map(shutil.which, ["ip", "ss", "unshare"])):
        return False
    trial = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True)
    return trial.returncode == 0


def processes_in(namespace: str) -> list[int]:
    return list(map(int, ip(f"netns pids {namespace}").split()))


@contextmanager
def namespace(name: str) -> Iterator[str]:
    """Removing it also removes its links."""
    ip(f"netns add {name}")
    try:
        yield name
    finally:
        for process in processes_in(name):
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        ip(f"netns delete {name}")


@contextmanager
def network(name: str) -> Iterator[tuple[str, list[str]]]:
    """The switch's namespace and the hosts'. Host K is 10.99.0.(K + 1), on the switch's portK."""
    with ExitStack() as stack:
        switch = stack.enter_context(namespace(f"{name}-switch"))
        ip(f"-n {switch} link add name switch up type bridge")
        hosts = [stack.enter_context(namespace(f"{name}-{k}")) for k in range(HOSTS)]
        for k, host in enumerate(hosts):
            ip(f"-n {switch} link add name port{k} type veth peer name eth0 netns {host}")
            ip(f"-n {switch} link set port{k} master switch up")
            ip(f"-n {host} address add 10.99.0.{k + 1}/24 dev eth0")
            ip(f"-n {host} link set eth0 up")
            ip(f"-n {host} link set lo up")
        yield switch, hosts


def train_words(trainer: str, folder: Path) -> list[str]:
    if trainer == "blocked":
        return [sys.executable, "-u", "-c", BLOCKED, str(folder)]
    recipe, keys = JOBS[trainer]
    keys = {
        **keys,
        "epoch": EPOCHS,
        "output": folder / "run",
        "checkpoint_seconds": 0,
        "threads": 1,
    }
    return [
        sys.executable,
        "-u",
        "-m",
        "pgl_dist",
        "train",
        recipe,
        *(f"{k}={v}" for k, v in keys.items()),
    ]


def start_host(host: str, number: int, trainer: str, folder: Path) -> subprocess.Popen:
    fleetrun = [sys.executable, "-m", "paddle.distributed.launch", "--master", "10.99.0.1:8090"]
    fleetrun += ["--nnodes", str(HOSTS), "--rank", str(number), "--host", f"10.99.0.{number + 1}"]
    fleetrun += ["--nproc_per_node", "1", "--log_dir", str(folder / f"logs-{number}")]
    kept = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
    kept.pop("CUDA_VISIBLE_DEVICES", None)
    own = {
        "GLOO_SOCKET_IFNAME": "eth0",
        "PYTHONPATH": str(ROOT),
        "PGL_DIST_DATA": str(folder / host),
    }
    with (folder / f"host-{number}.log").open("w") as log:
        command = [
            "ip",
            "netns",
            "exec",
            host,
            *fleetrun,
            *train_words(trainer, folder),
            "device=cpu",
        ]
        return subprocess.Popen(command, env=kept | own, stdout=log, stderr=log)


def cut_one_link(trainer: str, victim: int) -> list[str]:
    """Returns what went wrong."""
    name = f"pgl-dist-{os.getpid()}-{trainer}"
    with tempfile.TemporaryDirectory() as scratch, network(name) as (switch, hosts):
        folder = Path(scratch)
        launchers = [start_host(host, k, trainer, folder) for k, host in enumerate(hosts)]
        logs = [folder / f"host-{k}.log" for k in range(HOSTS)]
        deadline = time.monotonic() + 400
        while not any(folder.glob("run/checkpoint/step-*")):
            if time.monotonic() > deadline or any(p.poll() is not None for p in launchers):
                return [f"{trainer} never trained:", *(log.read_text()[-2000:] for log in logs)]
            time.sleep(0.2)
        if trainer == "blocked":
            time.sleep(SILENT_SECONDS + GRACE_SECONDS + 5)
            if any(launcher.poll() is not None for launcher in launchers):
                return ["A busy host was taken for a lost one."]

        ip(f"-n {switch} link set port{victim} nomaster")  # its packets vanish without an error
        cut_at, ended = time.monotonic(), {}
        while len(ended) < HOSTS and time.monotonic() < cut_at + LIMIT_SECONDS:
            for k in set(range(HOSTS)) - set(ended):
                if launchers[k].poll() is not None and not processes_in(hosts[k]):
                    ended[k] = time.monotonic() - cut_at
            time.sleep(0.5)

        problems = []
        for k, log in enumerate(logs):
            said = next(
                (line for line in log.read_text().splitlines() if "lost contact" in line), ""
            )
            if k in ended and launchers[k].returncode and said:
                print(
                    f"{trainer}, host {victim} cut: host {k} ended after {ended[k]:.0f} s. {said}"
                )
            else:
                state = f"status {launchers[k].returncode}" if k in ended else "still running"
                problems.append(f"{trainer}: host {k}: {state}.\n{log.read_text()[-2000:]}")
        return problems if problems or trainer == "blocked" else resume_alone(trainer, folder)


def resume_alone(trainer: str, folder: Path) -> list[str]:
    words = [*train_words(trainer, folder), "resume=true"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as job:
        resumed = any("Resuming at step" in line for line in job.stderr)
        job.kill()
    return [] if resumed else [f"{trainer} did not resume."]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainers", nargs="*", default=["skipgram", "full_graph", "blocked"])
    parser.add_argument("--host", type=int, default=HOSTS - 1, help="Whose link is cut.")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the namespaces are removed
    failures = [line for name in options.trainers for line in cut_one_link(name, options.host)]
    sys.exit("\n".join(failures) or None)
