"""Kills real 2-rank jobs with SIGKILL at seeded random moments, and resumes them.

    python -m tests.training.kill_jobs --kills 50

A checkpoint is saved after every step, so most kills land inside a save. Each job that finishes
must have the bytes of an unbroken one. Linux only.
"""

import argparse
import os
import random
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.jobs import JOBS
from tests.support.ranks import finish, start_command

VICTIMS = ("rank 0", "rank 1", "command")


def children(process):
    try:
        return list(map(int, Path(f"/proc/{process}/task/{process}/children").read_text().split()))
    except OSError:
        return []


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def family(job):
    """The job's processes by name, as far as they have started."""
    return {"command": job.pid, **dict(zip(VICTIMS[:2], children(job.pid), strict=False))}


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def newest_checkpoint(run):
    return max(Path(run, "checkpoint").glob("step-*"), default=None)


def start_job(trainer, run, epochs, *more, **changes):
    recipe, keys = JOBS[trainer]
    keys = {**keys, "output": run, "epoch": epochs, "resume": True, "eval_every": 0, **changes}
    words = [f"{name}={value}" for name, value in keys.items()]
    return start_command("train", recipe, *words, "--ranks", 2, *more)


def kill_once(job, run, victim, delay, in_start_up=False):
    """Returns the job's output, or None if it finished first."""
    before = newest_checkpoint(run)
    wait_until(lambda: job.poll() is not None or len(family(job)) == len(VICTIMS))
    if not in_start_up:
        wait_until(lambda: job.poll() is not None or newest_checkpoint(run) != before)
    processes = family(job)
    time.sleep(delay)
    with suppress(ProcessLookupError, KeyError):
        if job.poll() is None:
            os.kill(processes[victim], signal.SIGKILL)
    output = job.communicate(timeout=60)[0]
    wait_until(lambda: not any(map(is_alive, processes.values())), 60)
    if job.returncode == 0:
        return None
    assert victim == "command" or f"{victim} was killed" in output.lower(), output
    assert "damaged" not in output, output
    return output


def stored(run):
    files = [Path(run, "embeddings.npy"), *sorted(Path(run, "model").iterdir())]
    return {path.name: path.read_bytes() for path in files}


def kill_and_resume(trainer, kills, seed, folder, epochs=100):
    chance, unbroken = random.Random(seed), Path(folder, "unbroken")
    finish(start_job(trainer, unbroken, epochs))
    while kills:
        run = tempfile.mkdtemp(dir=folder)
        while kills and not Path(run, "result.json").exists():
            victim, early = chance.choice(VICTIMS), chance.random() < 0.15
            job = start_job(trainer, run, epochs, "checkpoint_seconds=0")
            if kill_once(job, run, victim, chance.uniform(0, 2 if early else 0.3), early):
                kills -= 1
                print(f"{trainer}: killed {victim} after {newest_checkpoint(run)}", flush=True)
        finish(start_job(trainer, run, epochs))
        assert stored(run) == stored(unbroken)
        print(f"{trainer}: the resumed run equals the unbroken one", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="In all, dealt to the trainers.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("trainers", nargs="*", default=list(JOBS))
    options = parser.parse_args()
    for index, name in enumerate(options.trainers):
        with tempfile.TemporaryDirectory() as scratch:
            own = len(range(index, options.kills, len(options.trainers)))
            kill_and_resume(name, own, options.seed + index, scratch)
