"""The recipe `relational`: what it learns, how it resumes, and what it predicts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pgl_dist
from benchmarks.relational import data_keys
from benchmarks.shop import keys_for, shop, write_shop
from pgl_dist import UserError
from pgl_dist.models.gnn.ops.stock import PaddleOps
from tests.support.paths import ROOT
from tests.support.ranks import on_ranks
from tests.support.stopping import train_until

pytestmark = pytest.mark.slow
JOB = {"epoch": 2, "hidden_size": 8, "threads": 1, "fan_out": [2, 4]}
STORED = ROOT / "tests" / "fixtures" / "relational_format_1"


def transfers(count=2500):
    """What a transfer is depends on the amount that its receiver was last sent."""
    random = np.random.default_rng(0)
    ends = {name: random.choice([f"u{k}" for k in range(250)], count) for name in ("from", "to")}
    frame = pd.DataFrame({**ends, "at": np.arange(count), "amount": random.normal(size=count)})
    frame["earlier"] = frame.groupby("to").amount.transform(lambda x: x.shift().expanding().mean())
    table = {"time": "at", "links": {"from": "users", "to": "users"}}
    return frame.fillna(0), table


def test_the_links_add_to_the_own_table():
    frames = shop(50_000)
    run = pgl_dist.train(
        {**keys_for(frames), "epoch": 5, "hidden_size": 16, "fan_out": [2, 8], "threads": 1}
    )
    assert run.metrics["test"] > 0.68 and run.metrics["own_table_test"] < 0.62
    assert "own table alone" in run.report().read_text()
    predicted = run.predict(rows=frames["test"]).values[:, 1]
    assert roc_auc_score(frames["test"].left, predicted) == pytest.approx(run.metrics["test"], 1e-4)


@pytest.mark.parametrize(
    ("classes", "metric"), [(None, "r2"), (["low", "mid", "high"], "accuracy")]
)
def test_signed_amounts_on_edges_reach_the_labels_of_edges(classes, metric):
    frame, table = transfers()
    if classes:
        frame["earlier"] = pd.qcut(frame.earlier, 3, classes)
    keys = {"tables": {"users": {}, "sent": {"path": frame, **table}}, "hidden_size": 16}
    targets = {"table": "sent", "label": "earlier"}
    run = pgl_dist.train("relational", **keys, targets=targets, epoch=8, threads=1, fan_out=[1, 16])
    assert run.config.metric == metric and run.metrics["test"] > 0.75
    assert run.metrics["own_table_test"] < 0.45

    # A row that no table has yet gets what it would get there.
    new = frame[-1:].drop(columns="earlier")
    without = run.predict({"sent": frame[:-1]}, rows=new)
    np.testing.assert_array_equal(without.values, run.predict(rows=new).values)
    assert list(without.to_pandas())[:3] == ["from", "to", "at"]


def test_the_refit_learns_from_the_validation_period_and_never_from_the_test():
    random, at = np.random.default_rng(0), np.arange(1500)
    x = random.normal(size=(2, len(at)))
    frame = pd.DataFrame({"at": at, "old": x[0], "new": x[1], "y": np.where(at < 1000, *x) > 0})

    def train(frame, **keys):
        tables, targets = {"rows": {"path": frame, "time": "at"}}, {"table": "rows", "label": "y"}
        keys |= {"split": [0.6666, 0.2, 0.1334], "learning_rate": 0.03}
        return pgl_dist.train("relational", tables=tables, targets=targets, **JOB | keys)

    refitted, chosen = train(frame), train(frame, refit=0)
    assert refitted.metrics["valid"] == chosen.metrics["valid"]
    assert refitted.metrics["test"] > 0.85 and chosen.metrics["test"] < 0.7
    flipped = train(frame.assign(y=frame.y ^ (at >= 1300)))
    np.testing.assert_array_equal(flipped.embeddings, refitted.embeddings)


def test_no_refit_learns_from_labels_of_the_tests_own_time():
    frames = shop(2000)
    latest = frames["test"]
    frames["valid"], frames["test"] = latest[::2], latest[1::2].assign(date=latest.date.max())
    frames["test"] = frames["test"].drop_duplicates("customer_id")
    frames["valid"] = frames["valid"][~frames["valid"].customer_id.isin(frames["test"].customer_id)]
    assert frames["valid"].date.max() == frames["test"].date.min()
    assert pgl_dist.train("relational", **keys_for(frames) | {"epoch": 1}).config.refit == 0


def test_rows_in_another_unit_than_the_runs_are_refused():
    frame = pd.DataFrame({"id": range(60), "at": range(60), "x": range(60), "y": [0, 1] * 30})
    tables = {"rows": {"path": frame, "key": "id", "time": "at"}}
    keys = {"tables": tables, "targets": {"table": "rows", "label": "y"}}
    run = pgl_dist.train("relational", **JOB | keys | {"epoch": 1})
    with pytest.raises(UserError, match=r"the rows begin at 1700000000, .* different units"):
        run.predict(rows=pd.DataFrame({"id": [3], "at": [1_700_000_000]}))


def test_a_refit_on_labels_later_than_the_test_is_refused():
    frames = shop(2000)
    frames["valid"], frames["test"] = frames["test"], frames["valid"]
    with pytest.raises(UserError, match="Set refit=0"):
        pgl_dist.train("relational", **keys_for(frames), refit=1)


def test_files_of_any_format_and_frames_give_one_model():
    frames = shop(3000)
    sources = [frames, write_shop(frames, Path("csv")), write_shop(frames, Path("pq"), "parquet")]
    runs = [pgl_dist.train("relational", **keys_for(each), **JOB) for each in sources]
    for run in runs[1:]:
        np.testing.assert_array_equal(run.embeddings, runs[0].embeddings)
    expected = runs[0].predict(rows=frames["test"]).values
    np.testing.assert_array_equal(runs[0].predict("pq", rows="csv/test.csv").values, expected)


def test_the_command_writes_the_rows_as_they_were_asked(cli, write):
    run = pgl_dist.train("relational", **keys_for(write_shop(shop(3000), Path("old"))), **JOB)
    write_shop(shop(6000), Path("new"))
    write("rows.csv", "date,customer_id,note\n2024-09-01,100,x\n2024-05-01,3,y\n2024-09-01,100,z\n")
    code, _, errors = cli("predict", run.path, "--rows", "rows.csv", "--output", "out.csv")
    assert code == 2 and "column 'customer_id', row 1 (and 1 more): '100' is no key" in errors
    assert not cli("predict", run.path, "--rows=rows.csv", "--dataset=new", "--output=out.csv")[0]
    out = pd.read_csv("out.csv")
    assert list(out) == ["customer_id", "date", "label", "probability", "p_0", "p_1"]
    assert out.customer_id.tolist() == [100, 3, 100] and out.date[1] == "2024-05-01"
    with pytest.raises(UserError, match="--rows"):
        run.predict()


def test_a_stopped_run_resumes_to_the_same_model_without_its_frames():
    keys = keys_for(shop(3000)) | JOB | {"epoch": 3, "log_every": 1}
    whole = pgl_dist.train("relational", **keys)
    train_until(6, "relational", **keys, output="run")
    resumed = pgl_dist.train("run/config.yaml", resume=True, threads=2)
    np.testing.assert_array_equal(resumed.embeddings, whole.embeddings)
    assert resumed.metrics == whole.metrics
    with pytest.raises(UserError, match="has changed"):
        pgl_dist.train("relational", **keys | keys_for(shop(3000, 1)), output="run", resume=True)


def train_shop(output):
    return pgl_dist.train("relational", **keys_for(shop(2000)), **JOB, output=output)


def test_two_ranks_learn_what_one_does():
    one = train_shop("one")
    on_ranks(2, train_shop, "two")
    two = pgl_dist.load_run("two")
    np.testing.assert_allclose(two.embeddings, one.embeddings, atol=1e-3)
    assert two.result["world_size"] == 2 and two.metrics.keys() == one.metrics.keys()


@pytest.mark.older_stack
def test_stock_operators_learn_what_the_kernels_do(monkeypatch):
    keys = keys_for(shop(2000)) | JOB | {"dropout": 0.0}
    native = pgl_dist.train("relational", **keys)
    monkeypatch.setattr("pgl_dist.models.gnn.relational.model.ops_for", lambda *_: PaddleOps())
    stock = pgl_dist.train("relational", **keys)
    assert stock.result["engine"] == "paddle"
    np.testing.assert_allclose(stock.embeddings, native.embeddings, atol=2e-3)


def test_empty_tables_and_tables_with_no_times_train():
    frames = shop(3000)
    frames["reviews"] = frames["reviews"][:0]
    assert pgl_dist.train("relational", **keys_for(write_shop(frames, Path("db"))), **JOB).metrics

    people = frames["customers"].assign(old=frames["customers"].age > 50)
    orders = {"path": frames["orders"], "links": {"customer_id": "customers"}}
    tables = {"customers": {"path": people, "key": "customer_id"}, "orders": orders}
    run = pgl_dist.train(
        "relational", tables=tables, targets={"table": "customers", "label": "old"}, **JOB
    )
    assert any("gives its label away" in text for text in run.warnings)

    # A new row in the file takes no history from the stored ones.
    alone = run.predict(rows=people[["customer_id"]]).values
    mixed = pd.concat([people, people[:1].assign(customer_id=-5)])
    np.testing.assert_array_equal(run.predict(rows=mixed).values[:-1], alone)


@pytest.mark.older_stack
def test_a_stored_run_predicts_as_it_did():
    expected = pd.read_csv(STORED / "predictions.csv")
    rows = expected[["customer_id"]].assign(date=pd.to_datetime(expected.date, utc=True))
    found = pgl_dist.load_run(STORED / "run").predict(rows=rows)
    np.testing.assert_allclose(found.values, expected[["p_0", "p_1"]], atol=1e-5)
    pd.testing.assert_frame_equal(found.to_pandas()[list(rows)], rows)
    found.save("out.csv")
    assert (pd.to_datetime(pd.read_csv("out.csv").date, utc=True) == rows.date).all()


def test_formula1(real_data, tmp_path):
    keys = data_keys("formula1-rolling", real_data, tmp_path)
    run = pgl_dist.train("relational", **keys, epoch=1, hidden_size=32, fan_out=[1, 8], threads=1)
    assert run.metrics["test"] > 0.78 and run.metrics["own_table_test"] < 0.65
