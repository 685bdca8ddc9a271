import json

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.models.recommend.tuning import Tuner
from tests.support.graphs import arcs_of, graph_of
from tests.support.logs import TYPES, by_source, csv_text, log_graph, plain_metrics, taste_log

LOG, SMALL = taste_log(), {"embed_size": 8, "epoch": 2, "threads": 1}
TRAIN, TEST = np.delete(LOG, slice(2, None, 6), axis=0), LOG[2::6]
WANTED = by_source((f"user:{user}", f"item:{item}") for user, item in TEST)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recommend")
    (folder / "test.csv").write_text(csv_text(TEST))
    graph = log_graph([*TRAIN, *((120, item) for item in range(80))], nodes=["user:none"])
    keys = {"test_edges": folder / "test.csv", "output": folder / "run"}
    return pgl_dist.train("recommend", graph, **keys, **SMALL)


def test_lists_are_the_best_unseen_pairs_and_give_the_metrics(cli, run):
    pairs = [(user, f"item:{n}") for user in ("user:5", "user:none") for n in range(80)]
    scores = {(user, item): score for user, item, score in run.score(pairs)}
    lists, seen = by_source(run.recommend(top=20, threads=3)), arcs_of(log_graph(TRAIN))
    for user in ("user:5", "user:none"):
        unseen = sorted(pair for pair in pairs if pair[0] == user and pair not in seen)
        assert lists[user] == [item for _, item in sorted(unseen, key=lambda p: -scores[p])[:20]]
    assert "user:120" not in lists
    assert lists["user:none"][0] == f"item:{np.bincount(TRAIN[:, 1]).argmax()}"
    for name, value in plain_metrics(lists, WANTED).items():
        assert run.metrics[name] == pytest.approx(value, abs=1e-4)
        assert value > 1.4 * run.metrics[f"popularity_{name}"]
    assert json.loads(cli("evaluate", run.path, "--json")[1]) == run.metrics


def test_the_dot_product_of_the_vectors_recommends(run):
    items, seen = [f"item:{n}" for n in range(80)], arcs_of(log_graph(TRAIN))
    lists = {}
    for user in WANTED:
        order = np.argsort(-run.vectors(items) @ run.vector(user))
        lists[user] = [items[n] for n in order if (user, items[n]) not in seen]
    assert plain_metrics(lists, WANTED)["recall@20"] > 0.9 * run.metrics["recall@20"]


def test_a_new_user_is_served_as_an_old_one_with_the_same_items(cli, run, write):
    own = TRAIN[TRAIN[:, 0] == 9, 1].tolist()
    old, new = run.recommend([9]), run.recommend_new({"ann": [*own, own[0], "unknown"], "bob": []})
    assert by_source(new) == {
        "ann": by_source(old)["user:9"],
        "bob": by_source(run.recommend(["none"]))["user:none"],
    }
    assert run.new_vectors({"ann": own})["ann"] == pytest.approx(run.vector("user:9"), abs=1e-6)
    write("new.csv", csv_text(("ann", item) for item in own))
    cli("recommend", run.path, "--history", "new.csv", "--top", 1, "--output", "out.tsv")
    assert (
        f"ann\t1\t{by_source(old)['user:9'][0]}\t"
        in write("x", "").with_name("out.tsv").read_text()
    )
    with pytest.raises(UserError, match="none of the history's items"):
        run.recommend_new({"ann": ["user:1"]})


@pytest.mark.slow
def test_neither_test_edges_nor_threads_nor_a_resume_change_the_model(run):
    graph = pgl_dist.load_graph(run.path / "links" / "graph")

    def interrupt(record):
        raise InterruptedError

    keys = {**SMALL, "output": "other", "threads": 3}
    with pytest.raises(InterruptedError):
        pgl_dist.train("recommend", graph, callback=interrupt, **keys)
    other = pgl_dist.train("recommend", graph, resume=True, **keys)
    assert np.array_equal(other.embeddings, run.embeddings)
    assert list(other.recommend()) == list(run.recommend())


@pytest.mark.parametrize(("patience", "epochs"), [(1, 2), (2, 3)])
def test_tuning_stops_once_scalings_gain_nothing(monkeypatch, patience, epochs):
    monkeypatch.setattr(Tuner, "challenge", lambda self, best, filters, start: best)
    keys = {**SMALL, "epoch": 6, "patience": patience}
    assert len(pgl_dist.train("recommend", log_graph(TRAIN), **keys).result["loss"]) == epochs


@pytest.mark.parametrize("edges", [[(0, 1)], [(0, n) for n in range(1, 30)], [(0, 0), (1, 2)]])
def test_graphs_too_plain_to_tune_on_give_finite_lists(edges):
    run = pgl_dist.train("recommend", graph_of(edges), threads=1)
    assert np.isfinite(run.recommend().to_arrow()["score"].to_numpy()).all()


@pytest.mark.slow
def test_recent_items_count_for_more_where_tastes_move_on(write):
    starts = np.random.default_rng(0).integers(300, size=150)
    rows = [
        (u, (s + 100 * (n < 8) * (1 + u % 2) + 3 * n) % 300, n)
        for u, s in enumerate(starts)
        for n in range(16)
    ]
    write("log.csv", csv_text(rows, "user,item,when"))
    keys = {"node_types": TYPES, "time_column": "when", "holdout": 0.1, "holdout_by": "latest"}
    run = pgl_dist.train("recommend", dataset="log.csv", **keys, **{**SMALL, "embed_size": 32})
    early, late = list(range(0, 18, 3)), list(range(150, 168, 3))
    lists = by_source(run.recommend_new({"a": early + late, "b": late + early}, 1))
    assert (
        abs(int(lists["a"][0][5:]) - 160) < 30
        and abs((int(lists["b"][0][5:]) + 150) % 300 - 160) < 30
    )


@pytest.mark.slow
def test_earlier_clicks_help_to_recommend_what_is_bought(write):
    rows = [(*pair, "click", 0) for pair in LOG] + [(*pair, "buy", 1) for pair in LOG[::3]]
    write("log.csv", csv_text(rows, "user,item,deed,when"))
    keys = {"relation_column": "deed", "time_column": "when", "target_relation": "buy"}
    run = pgl_dist.train("recommend", dataset="log.csv", holdout=0.2, **keys, **SMALL)
    assert run.metrics["recall@20"] > 0.8 > run.metrics["popularity_recall@20"]


def two_genre_log(write, column, high, low):
    """Each user gives `high` to 4 items of its own genre, and `low` to 8 of another."""
    random, rows = np.random.default_rng(0), []
    for user in range(100):
        other = (user + random.integers(1, 4)) % 4
        rows += [(user, 4 * n + user % 4, high) for n in random.permutation(15)[:4]]
        rows += [(user, 4 * n + other, low) for n in random.permutation(15)[:8]]
    write("log.csv", csv_text(rows, f"user,item,{column}"))
    return {(f"user:{user}", f"item:{item}") for user, item, _ in rows}


@pytest.mark.parametrize(
    ("column", "high", "low", "epoch"),
    [("rating", 5, 1, 1), ("weight", 30, 2, 1), ("weight", 30, 2, 0)],
)
def test_a_higher_weight_or_rating_means_more_interest(write, column, high, low, epoch):
    logged = two_genre_log(write, column, high, low)
    run = pgl_dist.train("recommend", dataset="log.csv", **{**SMALL, "epoch": epoch})
    liked = [int(user[5:]) % 4 == int(item[5:]) % 4 for user, _, item, _ in run.recommend(top=5)]
    assert np.mean(liked) > 0.9
    assert not logged & {(user, item) for user, _, item, _ in run.recommend(top=60)}


def test_a_history_joins_what_the_run_knows_of_a_returning_user(run):
    own = TRAIN[TRAIN[:, 0] == 9, 1].tolist()
    new = by_source(run.recommend([9], top=1))["user:9"]
    lists = by_source(run.recommend_new({"9": new, "user:5": [], "ann": own + new}, top=80))
    assert lists["9"] == lists["ann"] and len(lists["9"]) == 80 - len(own) - 1
    assert lists["user:5"] == by_source(run.recommend([5], top=80))["user:5"]


def test_a_history_is_read_by_the_columns_and_ratings_of_the_run(write):
    rows = [(n, item, 5 if n % 4 else 1, user) for n, (user, item) in enumerate(LOG)]
    write("log.csv", csv_text(rows, "order,sku,rating,buyer"))
    keys = {"columns": ["buyer", "sku"], "node_types": TYPES}
    run = pgl_dist.train("recommend", dataset="log.csv", **keys, **{**SMALL, "epoch": 0})
    rows = [(5, "ann", 7, 1), (1, "ann", 8, 2), (5, "bob", 9, 1)]
    lists = by_source(
        run.recommend_new(write("new.csv", csv_text(rows, "rating,buyer,order,sku")), 80)
    )
    assert lists["ann"] == [item for item in lists["bob"] if item != "item:2"] != lists["bob"]


def test_an_untyped_log_is_typed_by_its_header_or_refused(write):
    run = pgl_dist.train("recommend", dataset=write("a.csv", csv_text(LOG)), epoch=0, threads=1)
    assert {row[2][:5] for row in run.recommend()} == {"item:"}
    with pytest.raises(UserError, match="node_types"):
        pgl_dist.train("recommend", dataset=write("b.csv", csv_text(LOG[1:], "0,0")))


@pytest.mark.parametrize(
    "keys",
    [
        {"normalize_features": True},
        {"labels": "f.csv"},
        {"split": [0.5, 0.2, 0.3]},
        {"task": "link"},
    ],
    ids=str,
)
def test_keys_that_would_have_no_effect_are_refused(keys):
    with pytest.raises(UserError, match=f"does not use the key '{next(iter(keys))}'"):
        pgl_dist.train("recommend", dataset="log.csv", **keys)


def test_a_history_file_is_read_with_the_times_and_relations_of_the_run(write):
    times = np.random.default_rng(0).permutation(len(LOG))
    rows = [
        (user, item, "click" if time % 2 else "add-to-cart", time)
        for (user, item), time in zip(LOG, times, strict=True)
    ]
    log = write("log.csv", csv_text(rows, "user,item,deed,When"))
    keys = {"time_column": "When", "relation_column": "deed", "target_relation": "add-to-cart"}
    run = pgl_dist.train("recommend", dataset=log, node_types=TYPES, **keys, **SMALL)
    old = {(user, item): score for user, _, item, score in run.recommend(top=80)}
    new = {(f"user:{user}", item): score for user, _, item, score in run.recommend_new(log, 80)}
    assert new == pytest.approx(old, abs=1e-5)


def test_the_lists_are_of_the_tested_relation_when_its_first_edge_is_held_out(cli, write):
    tags = [(0, "new"), *((item, "old") for item in range(1, 80))]
    write("tags.csv", csv_text(tags, "item,tag"))
    write("log.csv", csv_text(LOG))
    write("test.csv", csv_text(tags[:1], "item,tag"))
    graph = pgl_dist.load_graph(relations={"item-tag": "tags.csv", "user-item": "log.csv"})
    run = pgl_dist.train("recommend", graph, test_edges="test.csv", **SMALL)
    assert by_source(run.recommend(["item:0"])) == {"item:0": ["tag:old", "tag:new"]}
    assert json.loads(cli("evaluate", run.path, "--json")[1])["recall@20"] == 1
    assert run.metrics["recall@20"] == 1
