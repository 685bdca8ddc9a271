import numpy as np
import pytest

from pgl_dist.devices.device_rows import ALL
from pgl_dist.distributed.group import Group
from pgl_dist.tables import deals
from pgl_dist.tables.deals import DealPlan, Hand
from pgl_dist.tables.dealt import DealtTables
from pgl_dist.tables.disk import DiskTables
from pgl_dist.tables.host import HostTables
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableSpec


def hands_by_sitting(plan, sittings):
    """Every rank's hand, from the plan alone."""
    chunks = np.arange(plan.ranks * plan.rank_slots, dtype=np.int32)
    for sitting in range(sittings):
        if sitting % plan.turns == 0:
            pairs = plan.pairs(sitting // plan.turns)
            chunks[pairs] = chunks[pairs[:, ::-1]]
        slots = plan.slots_of(sitting)
        yield [Hand(plan, sitting, own[slots]) for own in np.split(chunks, plan.ranks)]


@pytest.mark.parametrize(
    ("rows", "ranks", "turns", "per_epoch"),
    [(5, 8, 1, 1), (1001, 3, 1, 4), (1001, 1, 5, 2), (70_001, 2, 3, 2)],
)
def test_each_node_walks_once_an_epoch_within_the_steps(rows, ranks, turns, per_epoch):
    plan = DealPlan(rows, ranks, turns, per_epoch, steps_per_epoch=23)
    sittings = list(hands_by_sitting(plan, 3 * plan.sittings_per_epoch))
    for epoch in np.split(np.array(sittings), 3):
        starts = np.concatenate([hand.starts() for hand in epoch.ravel()])
        assert np.array_equal(np.sort(starts), np.arange(rows))
    steps = [step for sitting in range(len(sittings)) for step in plan.steps_of(sitting)]
    assert steps == list(range(3 * 23))
    for sitting, hands in enumerate(sittings):
        assert {plan.sitting_of(step) for step in plan.steps_of(sitting)} == {sitting}
        most = len(plan.steps_of(sitting)) * plan.batch_size
        assert all(len(hand.starts()) <= most for hand in hands)


@pytest.mark.parametrize(("ranks", "turns"), [(4, 1), (1, 4), (2, 2)])
def test_two_rows_share_one_of_four_hands_in_a_quarter_of_the_deals(ranks, turns):
    plan, together = DealPlan(200, ranks, turns), np.zeros((200, 200))
    for hands in hands_by_sitting(plan, 400 * turns):
        for hand in hands:
            together[np.ix_(hand.chunks, hand.chunks)] += 1 / 400
    others = together[~np.eye(200, dtype=bool)]
    assert others.min() > 0.12 and others.max() < 0.38


def test_rows_that_are_taken_in_turns_keep_their_changes(monkeypatch, tmp_path):
    monkeypatch.setattr(deals, "_FEWEST_CHUNKS", 4)
    plan, alone = DealPlan(103, 1, turns=3, steps_per_epoch=3), Sharding(1, Group("cpu"))

    def spec(rows):
        return TableSpec(("a",), rows, 6, 2, range(2), "float32", "adagrad")

    home = DiskTables(spec(3 * plan.hand_rows), alone, 1, tmp_path)
    working = HostTables(spec(plan.hand_rows), alone, 1)
    tables = DealtTables(spec(103), alone, 1, plan, home, working)
    numbers = np.arange(103, dtype=np.float32)[:, None]
    tables.write_rows("a", ALL, numbers.repeat(6, axis=1))
    for sitting in range(6):
        rows = plan.rows_of(tables.take_hand(sitting).chunks)
        assert np.array_equal(working.arrays["a"][rows < 103, 0] % 1000, rows[rows < 103])
        working.arrays["a"] += 1000
        working.arrays["a.adagrad"] += 1
        tables.note_steps()
    assert plan.shift == 3
    assert np.array_equal(tables.view("a").read(ALL), (numbers + 2000).repeat(6, axis=1))
    assert np.array_equal(tables.tensors()["a_part1.adagrad"].read(ALL), np.full((103, 1), 2))
