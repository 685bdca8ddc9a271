"""Starts real ranks, on loopback."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from pgl_dist.distributed.launch import fleetrun_command, rank_environment


def start_fleetrun(ranks, *command, options=()):
    logs = Path(tempfile.mkdtemp(prefix="logs-", dir="."))
    return subprocess.Popen(
        [*fleetrun_command(ranks, "cpu", logs), *options, *map(str, command)],
        env=rank_environment("cpu"),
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
    """Calls a test module's top-level function on each rank. Arguments travel by repr.

    A launch takes seconds, so let one call run several jobs.
    """
    module = function.__code__.co_filename
    code = f"import runpy; runpy.run_path({module!r})[{function.__name__!r}](*{arguments!r})"
    return finish(start_fleetrun(ranks, sys.executable, "-u", "-c", code))


def start_command(*words):
    return subprocess.Popen(
        [sys.executable, "-m", "pgl_dist", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
