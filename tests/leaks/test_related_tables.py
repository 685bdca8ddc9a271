"""On generated databases, nothing from a target's time or later reaches its prediction."""

import numpy as np
import pandas as pd
import pytest

import pgl_dist
from pgl_dist.sampling.temporal import TemporalSampler

pytestmark = pytest.mark.slow

CUT = 60  # no target is later. Times are whole days, so many rows tie with a target.
TABLES = {
    "people": {"key": "id", "time": "at", "links": {"mentor": "people"}},
    "shops": {"key": "id"},
    "tags": {},
    "visits": {
        "key": "id",
        "time": "at",
        "links": {"host": "people", "guest": "people", "shop": "shops", "tag": "tags"},
    },
    "lines": {"links": {"visit": "visits", "shop": "shops"}},
}
JOB = {"epoch": 1, "eval_every": 0, "refit": 1, "hidden_size": 8, "threads": 1, "fan_out": [3, 4]}


def days(numbers):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers, "D")


def database(seed):
    random = np.random.default_rng(seed)

    def some(values, count, blank=0.1):
        return pd.Series(random.choice(values, count)).mask(random.random(count) < blank)

    def table(count, prefix, **links):
        return pd.DataFrame(
            {
                "id": [f"{prefix}{k}" for k in range(count)],
                "at": days(some(np.arange(100), count, 0.02)),
                "amount": some(random.normal(size=count), count),
                "kind": some([*"abc"], count),
                "closed": days(some(np.arange(120), count)),
                **{name: some(keys, count) for name, keys in links.items()},
            }
        )

    names = [f"p{k}" for k in range(40)]
    people, shops = table(40, "p", mentor=names), table(5, "s").drop(columns="at")
    people.loc[:29, "at"] = days(random.integers(10, size=30))
    visits = table(500, "v", host=names, guest=names, shop=shops.id, tag=np.arange(30))
    lines = table(600, "l", visit=visits.id, shop=shops.id).drop(columns=["id", "at"])
    return {"people": people, "shops": shops, "visits": visits, "lines": lines}


def with_another_future(frames, cut, seed):
    """From the day `cut` on, rows are removed, changed and added, and so are later dates."""
    random, moment = np.random.default_rng(seed), days(cut)
    frames = {name: frame.copy() for name, frame in frames.items()}
    late_visits = frames["visits"].id[~(frames["visits"]["at"] < moment)]
    for name, frame in frames.items():
        frame.loc[frame.closed >= moment, "closed"] = days(500) if seed % 2 else pd.NaT
        if name == "shops":
            continue
        late = frame.visit.isin(late_visits) if name == "lines" else ~(frame["at"] < moment)
        frame.loc[late, ["amount", "kind"]] = [1e6, "new"]
        for column in {"host", "guest", "shop", "mentor"} & set(frame):
            frame.loc[late, column] = random.permutation(frame.loc[late, column])
        added = frame[late].assign(**{"id": frame.id[late] + "x"} if "id" in frame else {})
        frames[name] = pd.concat([added, frame[~late | (random.random(len(frame)) < 0.5)]])
    frames["lines"] = frames["lines"][
        frames["lines"].visit.isin(frames["visits"].id) | frames["lines"].visit.isna()
    ]
    return frames


def labelled(table, seed, times):
    keys = [f"p{k}" for k in range(30)] if table == "people" else np.arange(35)
    rows = pd.DataFrame([(k, days(t)) for k in keys for t in times], columns=["id", "at"])
    return rows.assign(y=np.random.default_rng(seed).integers(2, size=len(rows)))


def train(frames, targets, **keys):
    tables = {name: {"path": frames.get(name), **spec} for name, spec in TABLES.items()}
    return pgl_dist.train(
        "relational", tables=tables, targets=targets, broken_links="drop", **JOB | keys
    )


def on_files(table, seed):
    parts = {"train": (20, 30, 40), "valid": (50,), "test": (CUT,)}
    files = {part: labelled(table, seed, times) for part, times in parts.items()}
    return {"table": table, "key": "id", "time": "at", "label": "y", **files}


def largest_move(table, seed):
    """Of a prediction, when the future is another: in the model's tables, and in newer ones."""
    frames, targets = database(seed), on_files(table, seed)
    other = with_another_future(frames, CUT, seed)
    run, rows = train(frames, targets), targets["test"]
    before = run.predict(rows=rows).values
    assert before[:, 0].std() > 0
    after = [run.predict(other, rows=rows), train(other, targets).predict(rows=rows)]
    return max(np.abs(each.values - before).max() for each in after)


@pytest.mark.parametrize(("table", "seed"), [("people", 1), ("tags", 2)])
def test_later_rows_move_no_prediction(table, seed):
    assert largest_move(table, seed) == 0


def test_the_property_fails_if_rows_of_the_same_moment_are_seen(monkeypatch):
    sample = TemporalSampler.sample
    monkeypatch.setattr(
        TemporalSampler, "sample", lambda self, at, lags=None: sample(self, at, -np.ones(len(at)))
    )
    assert largest_move("people", 0) > 0


def test_a_prediction_does_not_depend_on_its_batch():
    targets = on_files("people", 0)
    run, rows = train(database(0), targets), pd.concat([targets["train"], targets["test"]])
    together = run.predict(rows=rows).values
    np.testing.assert_array_equal(run.predict(rows=rows[::-7]).values, together[::-7])


def test_a_labelled_row_sees_earlier_labels_and_never_its_own():
    frames = database(3)
    frames["visits"]["y"] = np.random.default_rng(0).integers(2, size=500)
    run = train(
        frames,
        {"table": "visits", "label": "y", "hide": ["amount"]},
        batch_size=200,
        num_layers=1,
        fan_out=[4],
    )
    visits = frames["visits"]
    today = visits["at"] == visits["at"].median().floor("D")
    rows = visits[today][["id", "at"]]
    before = run.predict(rows=rows).values

    def with_flipped(chosen, rows):
        changed = visits.assign(y=(visits.y + chosen) % 2, amount=visits.amount + chosen)
        return run.predict(frames | {"visits": changed}, rows=rows).values

    np.testing.assert_array_equal(with_flipped(today, rows), before)
    np.testing.assert_array_equal(with_flipped(today, rows.assign(at=days(300))), before)
    beside_a_new_row = pd.concat([visits[today], visits[:1].assign(id="new")]).assign(at=days(300))
    np.testing.assert_array_equal(run.predict(rows=beside_a_new_row).values[:-1], before)
    assert (with_flipped(visits["at"] < rows["at"].min(), rows) != before).any()


@pytest.mark.parametrize("with_files", [False, True])
def test_random_labels_score_at_chance(with_files):
    random, count = np.random.default_rng(0), 3000
    ends = {name: random.integers(40, size=count) for name in ("a", "b")}
    edges = pd.DataFrame({"id": range(count), "at": random.integers(500, size=count), **ends})
    edges["y"] = random.integers(2, size=count)
    table = {"path": edges, "key": "id", "time": "at", "links": dict.fromkeys(ends, "ends")}
    targets = {"table": "edges", "label": "y"}
    if with_files:  # each row is then earlier than its target, and has the label as a column
        asked = edges.assign(at=edges["at"] + 1).sort_values("at")
        targets |= {"time": "at", "train": asked[:2400], "test": asked[2400:]}
    keys = {"tables": {"ends": {}, "edges": table}, "targets": targets}
    run = pgl_dist.train("relational", **keys, epoch=2, hidden_size=16, fan_out=[2, 8], threads=1)
    assert abs(run.metrics["test"] - 0.5) < 0.1
