import os
import signal
from itertools import pairwise

import numpy as np
import pytest

import pgl_dist
from pgl_dist.distributed.fleet_group import FleetGroup
from pgl_dist.distributed.group import Group
from pgl_dist.errors import Stopped
from pgl_dist.models.skipgram.replica import Replica, combine, touched_anywhere
from pgl_dist.training import loop
from tests.support.ranks import on_ranks

SMALL = {"dataset": "generated:nodes=385", "epoch": 8, "embed_size": 16, "sharding": "replicated"}
JOBS = {
    "fused": {"merge_every": 2},
    "program": {"engine": "program"},
    "adagrad": {"optimizer": "adagrad", "learning_rate": 0.2},
    "adam": {
        "engine": "program",
        "stock_operators": True,
        "optimizer": "adam",
        "learning_rate": 0.05,
        "epoch": 16,
        "walk_len": 12,
    },
}


def test_equal_changes_are_averaged_and_unrelated_ones_added():
    other = np.array([[2, 0], [0, 3], [0, 0], [-1, 0], [0, 0]], np.float32)

    class TwoRanks(Group):
        def all_reduce(self, array):
            array += other if array.ndim == 2 else (other**2).sum(axis=1)

    changes = np.array([[2, 0], [1, 0], [5, 5], [2, 0], [0, 0]], np.float32)
    combine(changes, TwoRanks("cpu"))
    assert changes.tolist() == [[2, 0], [1, 3], [5, 5], [1, 0], [0, 0]]


def test_a_row_is_merged_if_any_rank_has_touched_it():
    class TwoRanks(Group):
        def all_gather(self, array):
            return np.stack([array, np.packbits(np.arange(11) % 5 == 0)])

    assert touched_anywhere(np.arange(11) % 9 == 0, TwoRanks("cpu")).tolist() == [0, 5, 9, 10]


def train_all():
    for name, keys in JOBS.items():
        pgl_dist.train("deepwalk", output=name, **(SMALL | keys))

    keys = SMALL | {"epoch": 2, "merge_every": 3, "deterministic": True, "eval_every": 0}
    pgl_dist.train("deepwalk", output="unbroken", **keys)
    train, calls = Replica.train, iter(range(1, 99))

    def train_until_a_signal(*arguments):
        if next(calls) == 4:
            os.kill(os.getpid(), signal.SIGTERM)
        return train(*arguments)

    Replica.train = train_until_a_signal
    with pytest.raises(Stopped, match="at step 6"):  # the next merge
        pgl_dist.train("deepwalk", output="stopped", log_every=1, **keys)
    pgl_dist.train("deepwalk", output="stopped", resume=True, log_every=5, **keys)


@pytest.mark.older_stack
@pytest.mark.slow
def test_replicas_learn_as_one_rank_does():
    on_ranks(2, train_all)
    stopped, unbroken = (np.load(f"{name}/embeddings.npy") for name in ("stopped", "unbroken"))
    assert np.array_equal(stopped, unbroken)
    for name, keys in JOBS.items():
        many, one = pgl_dist.load_run(name), pgl_dist.train("deepwalk", **(SMALL | keys))
        # Scores come from rank 0's copy and the file from both ranks', so these must be one table.
        assert many.evaluate()["micro_f1"] == many.metrics["micro_f1"], name
        assert many.metrics["micro_f1"] > max(0.8, one.metrics["micro_f1"] - 0.05), name
        assert many.result["loss"][-1] == pytest.approx(one.result["loss"][-1], rel=0.05), name


def train_far_apart():
    loop._MOST_WAITING = 2
    calls = []
    wait, all_reduce = FleetGroup.wait, FleetGroup.all_reduce
    FleetGroup.wait = lambda group: calls.append("wait") or wait(group)
    FleetGroup.all_reduce = lambda group, sums: calls.append(sums.dtype) or all_reduce(group, sums)
    keys = SMALL | {"epoch": 1, "batch_size": 64, "merge_every": 99}
    pgl_dist.train("deepwalk", **keys, log_every=1, eval_every=0)
    before_reports = [before for before, call in pairwise(calls) if call == np.float64]
    assert before_reports[:3] == ["wait"] * 3


@pytest.mark.slow
def test_ranks_that_have_long_worked_apart_wait_before_a_collective_that_could_time_out():
    on_ranks(2, train_far_apart)
