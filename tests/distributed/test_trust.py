"""What several ranks do when they differ, when one of them fails, and when a callback speaks."""

import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest

import pgl_dist
from pgl_dist import JobError, UserError
from pgl_dist.devices.host import placement
from pgl_dist.distributed import start
from pgl_dist.distributed.join import join_group
from pgl_dist.errors import LostRank
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from tests.support.jobs import JOBS
from tests.support.ranks import on_ranks

pytestmark = pytest.mark.slow


def as_separate_hosts():
    os.environ |= {"PADDLE_LOCAL_RANK": "0", "PADDLE_LOCAL_SIZE": "1"}


def train_on_copies_that_differ():
    as_separate_hosts()
    rank, graph = placement().rank, pgl_dist.generate_graph(nodes=100, features=4, classes=3)
    renamed = replace(graph, ids=NodeIds(pa.array([*range(99), 1000])))
    relabelled = replace(graph, labels=Labels.numbered(np.roll(graph.labels.values, 1)))
    larger = pgl_dist.generate_graph(nodes=130, features=6, classes=4)
    for recipe in [*(recipe for recipe, _ in JOBS.values()), "sage_distributed"]:
        for other in (renamed, relabelled, larger):
            with pytest.raises(UserError, match="The ranks do not"):
                pgl_dist.train(recipe, other if rank else graph, epoch=1, output="run")
    with pytest.raises(UserError, match="same key seed: rank 0 has 0, and rank 1 has 1"):
        pgl_dist.train("deepwalk", graph, seed=rank, output="run")
    with pytest.raises(UserError, match="same key stock_operators"):
        pgl_dist.train("deepwalk", graph, engine="program", stock_operators=rank == 1, output="run")
    assert pgl_dist.train("deepwalk", graph, epoch=1, output="run").result["world_size"] == 2


def test_every_trainer_refuses_hosts_whose_copies_differ():
    on_ranks(2, train_on_copies_that_differ)


def watch_every_trainer():
    rank, seen = placement().rank, []

    def watch(record):
        seen.append(record)
        return record["step"] >= 2

    for name, (recipe, keys) in JOBS.items():
        more = {"sharding": "replicated"} if name == "skipgram" else {}
        with pytest.raises(JobError if rank else ZeroDivisionError, match="division"):
            pgl_dist.train(recipe, output=name, epoch=9, callback=lambda _: 1 / 0, **keys, **more)
        seen.clear()
        run = pgl_dist.train(
            recipe, output=name, epoch=9, resume=True, callback=watch, **keys, **more
        )
        assert seen == ([] if rank else run.history[-len(seen) :])
        assert len(run.result["loss"]) <= 2 and run.metrics


def test_a_callback_ends_all_ranks_together():
    on_ranks(2, watch_every_trainer)


def fail_inside_a_program_step():
    import paddle

    if placement().rank == 1:

        def run(*_, **__):
            raise ValueError("(InvalidArgument) the first line\n  [Hint: the last line]")

        paddle.static.Executor.run = run
    recipe, keys = JOBS["skipgram"]
    try:
        pgl_dist.train(recipe, engine="program", **keys)
    except Exception as error:
        Path(f"error-{placement().rank}").write_text(f"{type(error).__name__}: {error}")


def test_a_ranks_own_error_in_a_step_is_shown_whole():
    on_ranks(2, fail_inside_a_program_step)
    whole = "ValueError: (InvalidArgument) the first line\n  [Hint: the last line]"
    assert Path("error-1").read_text() == whole
    assert Path("error-0").read_text() == f"LostRank: Rank 1 failed: {whole}"


def misuse_a_collective_and_then_die():
    import paddle

    with pytest.raises(LostRank, match="lost contact"), join_group("cpu") as group:
        with pytest.raises((ValueError, LostRank)) as own, group.communicating():
            paddle.distributed.all_reduce(paddle.ones([2]), op=99)
        assert not isinstance(own.value, LostRank)
        group.wait()
        if group.rank == 1:
            os._exit(0)
        with group.communicating():
            paddle.distributed.all_reduce(paddle.ones([2]))


def test_gloos_own_errors_are_told_apart():
    on_ranks(2, misuse_a_collective_and_then_die)


def join_with_a_closed_port():
    as_separate_hosts()
    if placement().rank:
        socket.socket.connect = Mock(side_effect=ConnectionRefusedError("closed"))
        start._await_store = Mock()
    with pytest.raises(UserError, match=r"Rank 1 cannot reach.*ports"), join_group("cpu"):
        pass


def test_hosts_that_cannot_watch_each_other_are_refused():
    on_ranks(2, join_with_a_closed_port)


# Blocked for good with Python's lock held, as a rank may be in NCCL.
STUCK_RANK = """
import ctypes, socket, sys
from pgl_dist.distributed import watchdog
watchdog.GRACE_SECONDS = 0.1
watch = watchdog.HostWatch(1, {0: socket.create_connection(("127.0.0.1", int(sys.argv[1])))})
ctypes.PyDLL(None).sleep(int(sys.argv[2]))
watch.close(in_good_order=True)
"""


@pytest.mark.parametrize(("farewell", "seconds", "code"), [(b"", 1000, 1), (b".", 1, 0)])
def test_the_watchdog_ends_a_stuck_rank_unless_its_peer_left_in_good_order(farewell, seconds, code):
    with socket.create_server(("127.0.0.1", 0)) as server:
        words = [sys.executable, "-c", STUCK_RANK, str(server.getsockname()[1]), str(seconds)]
        rank = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        try:
            with server.accept()[0] as link:
                link.send(farewell)
            errors = rank.communicate(timeout=100)[1]
        finally:
            rank.kill()
    assert rank.returncode == code
    assert ("Rank 1 lost contact with rank 0" in errors) == bool(code)
