"""Reading related tables, and proposing their config."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from benchmarks.shop import TABLES, TARGETS, shop, write_shop
from pgl_dist import UserError
from pgl_dist.data.related.load import load_database
from pgl_dist.job_config import build_config

FILES = {
    "people": "id,joined,town\nann,2024-01-01,Oslo\nbob,2024-01-02,Rome\n",
    "orders": "id,who,at,sum\n1,ann,2024-02-01,-5\n2,,2024-02-02,7\n3,bob,2024-06-01,1\n",
    "items": "order,size\n1.0,2\n,3\n3.0,4\n",
    "train": "id,at,y\nann,2024-03-01,1\nbob,2024-03-01,0\n",
    "valid": "id,at,y\nann,2024-07-01,1\nbob,2024-07-01,0\n",
}
SPECS = {
    "people": {"key": "id", "time": "joined"},
    "orders": {"key": "id", "time": "at", "links": {"who": "people"}},
    "items": {"links": {"order": "orders"}},
}
ASKED = {"table": "people", "time": "at", "label": "y", "train": "train.csv", "valid": "valid.csv"}


def load(keys=(), **files):
    for name, text in (FILES | files).items():
        Path(f"{name}.csv").write_text(text)
    tables = {name: {"path": f"{name}.csv", **spec} for name, spec in SPECS.items()}
    config = build_config("relational", {"tables": tables, "targets": ASKED, **dict(keys)})
    return load_database(config.database, config, config.broken_links == "drop")


def test_a_null_is_no_link_and_a_row_without_a_time_takes_that_of_its_link():
    sets = load().sets
    who, order = sets.edges
    assert (who.sources.tolist(), who.targets.tolist()) == ([0, 2], [0, 1])
    assert (order.name, order.targets.tolist()) == ("items-order-orders", [0, 2])
    first, _, last = sets.nodes["orders"].times
    assert sets.nodes["items"].times.tolist() == [first, -np.inf, last]
    assert [column.name for column in sets.nodes["orders"].columns] == ["sum"]
    assert sets.nodes["orders"].values[0].tolist() == [-5, 7, 1]


def test_one_moment_is_one_number_in_any_zone_or_unit():
    spellings = ["2024-02-01T01:00:00.123+01:00", "1 Feb 2024 00:00:00.123", "1706745600123"]
    for time in spellings:
        sets = load(orders=f"id,who,at\n1,ann,{time}\n3,bob,\n").sets
        assert sets.nodes["orders"].times.tolist() == [1706745600.123, np.inf]


def test_only_the_training_period_decides_the_categories():
    rows = [f"{k},ann,2024-0{2 + k // 60 * 4}-01,{'abc'[k // 30]},{k % 2},x{k}" for k in range(90)]
    sets = load(orders="\n".join(["id,who,at,kind,status_code,note", *rows])).sets
    kind, status = sets.nodes["orders"].columns
    assert (kind.categories, status.categories) == (["a", "b"], ["0", "1"])
    assert sets.nodes["orders"].values[0][[0, 30, 60]].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("people", "bob", "ann", r"people.*column 'id', row 2: 'ann' is repeated.* row 1"),
        ("people", "bob", "", r"people.*column 'id', row 2: a blank is no key"),
        ("orders", "bob", "eve", r"orders.*column 'who', row 3: 'eve' is no key of .* people"),
        ("orders", "2024-06-01", "soon", r"orders.*column 'at', row 3: 'soon' is not a time"),
        ("orders", "01,1", "01,one", r"orders.*column 'sum', row 3: 'one' is not a number"),
        ("orders", "who", "whom", r"orders.*: there is no column 'who'. Did you mean 'whom'"),
        ("train", "bob", "eve", r"train.*column 'id', row 2: 'eve' is no key"),
        ("train", "bob,2024-03-01", "bob,", r"train.*column 'at', row 2: a blank is not a time"),
        ("valid", "ann,2024-07", "ann,2024-03", r"valid.*row 1: the target ann@.* is repeated"),
        ("valid", "2024-07-01", "7", "cannot be compared"),
    ],
)
def test_a_mistake_is_named_by_table_column_and_row(name, old, new, message):
    with pytest.raises(UserError, match=message):
        load(**{name: FILES[name].replace(old, new)})


def in_numbers(joined, ordered, asked):
    """The files with plain numbers for times, which are given in the order of the rows."""
    times = iter([*joined, *ordered, *asked])
    return {
        name: re.sub(r"2024-\d\d-\d\d", lambda _: str(next(times)), text)
        for name, text in FILES.items()
    }


UNIX = [1_000_000_000, 1_100_000_000, 1_700_000_000, 1_710_000_000]


@pytest.mark.parametrize(
    ("times", "end"),
    [
        (([19000, 19000], [19000] * 3, UNIX), 19000),
        (([19000, 19001], [2022, 2023, 2024], [19500, 19501, 19800, 19801]), 2024),
        (([0, 1], [2, 200, 364], [2400, 2400, 8400, 8400]), 364),  # days, and then hours
        (([0, 1], [2, 200, 364], [100, 100, 20240301, 20240301]), 364),
    ],
)
def test_plain_times_in_different_units_are_refused(times, end):
    with pytest.raises(UserError, match=rf"the table orders end at {end}, .* different units"):
        load(**in_numbers(*times))


@pytest.mark.parametrize("stamp", ["%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_stamps_are_the_dates_that_they_spell(stamp):
    def stamped(date):
        return pd.Timestamp(date[0]).strftime(stamp)

    files = {name: re.sub(r"2024-\d\d-\d\d", stamped, FILES[name]) for name in ("people", "train")}
    ours, expected = load(**files).sets, load().sets
    assert ours.targets.times.tolist() == expected.targets.times.tolist()
    assert ours.nodes["people"].times.tolist() == expected.nodes["people"].times.tolist()


def test_a_stamp_of_a_month_is_its_first_moment():
    sets = load(**in_numbers([202311, 202312], [202312] * 3, [202401] * 2 + [202402] * 2)).sets
    assert sets.targets.times[0] == pd.Timestamp("2024-01-01").timestamp()


def test_a_counter_is_never_compared_with_a_converted_column():
    small, like_milliseconds = [10**11, 2 * 10**11], [4 * 10**11, 5 * 10**11, 6 * 10**11]
    sets = load(**in_numbers(small, like_milliseconds, sorted(2 * small))).sets
    assert sets.nodes["orders"].times.tolist() == like_milliseconds
    with pytest.raises(UserError, match="cannot be compared"):
        load(**in_numbers(like_milliseconds[:2], like_milliseconds, sorted(2 * small)))


@pytest.mark.parametrize(
    "times",
    [
        ([0, 1], [0, 500, 1000], [990, 991, 1000, 1001]),
        ([1, 2], [3, 4, 9], [20, 20, 21, 21]),
        ([0, 0], [5, 50, 90], [60, 60, 99, 99]),
        ([1e8, 2e8], [1.5e8, 4e8, 5e8], [4e8, 4e8, 6e8, 6e8]),
    ],
)
def test_plain_times_in_one_unit_need_not_overlap(times):
    assert load(**in_numbers(*times)).sets.nodes["orders"].times.tolist() == times[1]


def test_broken_links_can_be_dropped(caplog):
    sets = load({"broken_links": "drop"}, orders=FILES["orders"].replace("bob", "eve")).sets
    assert sets.edges[0].sources.tolist() == [0] and "dropped 1 link" in caplog.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"targets": ASKED | {"time": None}}, "would see the future"),
        ({"targets": ASKED | {"labels": "y"}}, "Did you mean 'label'"),
        ({"targets": ASKED | {"table": "items", "key": "id"}}, "Give that table a key"),
        ({"tables": {"a": {"path": "a.csv", "links": {"b": "c"}}}}, "add 'c: {}'"),
        ({"tables": None}, "pgl-dist tables FOLDER"),
        ({"features": "x.csv"}, "does not use the key 'features'"),
        ({"split": [0.6, 0.2, 0.2]}, "only for targets that have no files"),
        ({"fan_out": [3]}, "needs a number for each"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        load(keys)


def test_labelled_rows_are_split_by_time_and_a_moment_stays_whole():
    rows = pd.DataFrame({"at": np.arange(100)[::-1] // 4, "y": np.arange(100) % 2})
    keys = {
        "tables": {"log": {"path": rows, "time": "at"}},
        "targets": {"table": "log", "label": "y"},
    }
    graph = load(keys)
    train, valid, test = (graph.sets.targets.times[part] for part in vars(graph.split).values())
    assert train.max() < valid.min() and valid.max() < test.min()
    assert (len(train), len(valid) + len(test)) == (80, 20)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_proposal_finds_keys_times_links_and_targets(cli, suffix):
    write_shop(shop(3000), Path("shop"), suffix)
    config = yaml.safe_load(cli("tables", "shop")[1])
    assert config["tables"] == {n: {"path": f"{n}.{suffix}", **spec} for n, spec in TABLES.items()}
    assert config["targets"].items() >= TARGETS.items()


def test_the_proposal_follows_roles_and_text_keys(cli, write):
    write("db/users.csv", "id,born,manager_id\n1,1980-01-01,\n2,1990-01-01,1\n3,1970-01-01,1\n")
    write("db/categories.csv", "code,title\nA1,x\nB2,y\n")
    rows = "1,2,A1,1700000000,2,0\n2,3,B2,1700000500,1,1\n2,1,A1,1700000900,3,0\n"
    write("db/payments.csv", f"sender_id,receiver_id,kind,created,count,label\n{rows}")
    config = yaml.safe_load(cli("tables", "db")[1])
    users, payments = config["tables"]["users"], config["tables"]["payments"]
    assert users == {"path": "users.csv", "key": "id", "links": {"manager_id": "users"}}
    assert payments["links"] == {"sender_id": "users", "receiver_id": "users", "kind": "categories"}
    assert (payments["time"], "key" in payments) == ("created", False)
    assert config["targets"] == {"table": "payments", "label": "label"}
