"""The sampler of histories, against plain NumPy."""

import numpy as np
import pytest

from pgl_dist._native.history import History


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
