"""The sampler of histories, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest

from pgl_dist._native.history import History
from pgl_dist.config.data import DataKeys
from pgl_dist.config.tables import Database
from pgl_dist.data.related.load import load_database
from pgl_dist.sampling.temporal import TemporalSampler, plan_tree


def chosen_by_numpy(parents, times, parent, time, fan_out):
    earlier = np.flatnonzero((parents == parent) & (times < time))
    latest_first = earlier[np.argsort(times[earlier], kind="stable")][::-1]
    count = len(earlier)
    room = count if fan_out < 0 else min(count, fan_out)
    recent = room // 2
    older = recent + np.arange(room - recent) * (count - recent) // max(room - recent, 1)
    places = np.append(np.arange(recent), older)
    return latest_first[places], places, np.diff(places, append=count)


@pytest.mark.parametrize("fan_out", [1, 2, 7, -1])
@pytest.mark.parametrize("threads", [1, 3])
def test_it_takes_the_latest_rows_and_spaced_older_ones(fan_out, threads):
    random = np.random.default_rng(0)
    parents = random.integers(20, size=600).astype(np.int32)
    times = random.choice([-np.inf, *range(30), np.inf], 600)
    asked, at = random.integers(-1, 21, 300).astype(np.int32), random.integers(32, size=300) * 1.0
    history = History(np.arange(600, dtype=np.int32), parents, times, 21, threads)
    counts, offsets, rows, places, weights, ages = history.sample(asked, at, fan_out, threads)
    for k in range(300):
        run = slice(offsets[k], offsets[k + 1])
        expected = chosen_by_numpy(parents, times, asked[k], at[k], fan_out)
        np.testing.assert_array_equal([rows[run], places[run], weights[run]], expected)
        np.testing.assert_array_equal(ages[run], at[k] - times[rows[run]])
        assert counts[k] == weights[run].sum() and (ages[run] > 0).all()


def test_it_checks_its_arrays():
    one = np.zeros(1, np.int32)
    with pytest.raises(IndexError, match="parents"):
        History(one, one + 1, np.zeros(1), 1, 1)
    with pytest.raises(ValueError, match="NaN"):
        History(one, one, np.array([np.nan]), 1, 1)
    with pytest.raises(IndexError, match="parents"):
        History(one, one, np.zeros(1), 1, 1).sample(one + 1, np.zeros(1), 1, 1)


@pytest.mark.parametrize("other_table", ["users", "items"])
def test_a_target_with_two_links_gets_the_earlier_rows_between_the_same_two(other_table):
    ends = np.random.default_rng(0).integers(4, size=(80, 2))
    rows = pd.DataFrame({"a": ends[:, 0], "b": ends[:, 1], "at": np.arange(80) // 2})
    events = {"path": rows.assign(y=np.arange(80) % 2), "time": "at"}
    events["links"] = {"a": "users", "b": other_table}
    tables = {"users": {}, other_table: {}, "events": events}
    database = Database.parse(tables, {"table": "events", "label": "y"})
    sets = load_database(database, DataKeys(), False).sets
    drawn = TemporalSampler(sets, plan_tree(sets, [-1]), 1).sample(np.arange(80))
    [alike] = [each.chosen for each in drawn.below if each.branch.pair]
    pairs = np.sort(ends, axis=1) if other_table == "users" else ends
    for place, row in enumerate(sets.targets.rows):
        expected = np.flatnonzero((pairs == pairs[row]).all(axis=1) & (rows["at"] < row // 2))
        assert sorted(alike.rows[alike.offsets[place] : alike.offsets[place + 1]]) == list(expected)
