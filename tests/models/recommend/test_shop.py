"""Lists that a shop can use: for strangers, of what is in stock, with new items and with trends."""

import numpy as np
import pandas as pd
import pytest

import pgl_dist
from benchmarks.daily_lists import new_item_recall, trend_recalls
from pgl_dist import UserError
from pgl_dist.runs.update_job import drift_of
from tests.support.logs import TYPES, by_source, csv_text, taste_log
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

LOG = pd.DataFrame(taste_log(users=120, items=400), columns=TYPES)
ITEMS = pd.DataFrame({"item": range(408), "shelf": list("abcd") * 102})
QUICK = {"recommend": {"epoch": 0}, "fast": {}}
STORED = ROOT / "tests" / "fixtures" / "recommender_format_3"


def trained(recipe="recommend", log=LOG, **keys):
    return pgl_dist.train(recipe, log, embed_size=16, threads=1, **QUICK[recipe], **keys)


def test_an_unknown_user_gets_what_is_popular_lately_and_is_marked(write, cli):
    rows = [(user, "old", user) for user in range(50)] + [(u, "hot", 100 + u) for u in range(10)]
    log = write("log.csv", csv_text(rows, "user,item,time"))
    run = trained(log=log, time_column="time")
    users = write("users.csv", "user\nzed\n20\n")
    code, _, errors = cli("recommend", run.path, "--nodes", users, "--output", "lists.csv")
    assert code == 0 and "does not know 1 of them" in errors
    assert pd.read_csv("lists.csv")[["id", "target", "listed_by"]].to_numpy().tolist() == [
        ["user:20", "item:hot", "model"],
        ["user:zed", "item:hot", "popularity"],
        ["user:zed", "item:old", "popularity"],
    ]
    lists = run.recommend(["zed"], candidates=["old"])
    assert [row[:-1] for row in lists] == [("user:zed", 1, "item:old")]
    assert lists.unknown == ["user:zed"]
    assert "listed_by" not in run.recommend([20]).to_arrow().column_names


def test_later_features_go_by_their_header_and_must_be_the_known_items():
    items = ITEMS.assign(price=ITEMS.item % 7, size=ITEMS.item % 3, colour=list("xy") * 204)
    run, later = trained(features=items[:404]), items[400:]
    tables = later, later[["item", "colour", "size", "shelf", "price"]]
    same, turned = (run.update([(1, 500)], features=table).graph for table in tables)
    assert np.array_equal(same.features, turned.features, equal_nan=True)
    assert same.feature_columns.digest == turned.feature_columns.digest
    users = items.rename(columns={"item": "customer_id"})
    with pytest.raises(UserError, match="only features of the type item"):
        trained(features=users)
    with pytest.raises(UserError, match="only features of the type item"):
        run.update([(1, 500)], features=users)
    with pytest.raises(UserError, match="Keep the leading zeros"):
        trained(log=LOG.map("{:03}".format)).update([("001", "500")], features=ITEMS)


def test_a_respelled_id_does_not_pass_for_an_unknown_one():
    run, item = trained(), int(LOG.item[0])
    lists = run.recommend(pd.Series([7, 999, None]), candidates=[float(item)])
    assert lists.unknown == ["user:999", "user:nan"]
    assert ("user:999", 1, f"item:{item}") in [row[:3] for row in lists]
    padded = trained(log=LOG.map("{:03}".format))
    for given in ({"nodes": [7, 100]}, {"candidates": LOG.item}):
        with pytest.raises(UserError, match="Keep the leading zeros"):
            padded.recommend(**given)
    assert padded.recommend([999]).unknown == ["user:999"]


@pytest.mark.parametrize(
    ("recipe", "keys"), [("fast", {}), ("recommend", {}), ("recommend", {"features": ITEMS})]
)
def test_candidates_filter_the_whole_ranking(recipe, keys):
    run = trained(recipe, **keys)
    stock = [node for node in run.ids if node.startswith("item:")][::2]
    whole = by_source(run.recommend(top=500))
    wanted = {user: [item for item in items if item in stock][:5] for user, items in whole.items()}
    assert by_source(run.recommend(top=5, candidates=[*stock, "gone"])) == wanted
    assert by_source(run.recommend([7], 5, candidates=stock)) == {"user:7": wanted["user:7"]}
    with pytest.raises(UserError, match="none of them is a target"):
        run.recommend(candidates=["user:7"])


def test_new_items_go_to_those_who_like_their_shelf_and_score_as_they_are_listed():
    run = trained(features=ITEMS)
    lists = run.recommend(top=20).to_pandas()
    new = lists[~lists.target.isin(LOG.item)]
    assert len(new) / len(lists) == pytest.approx(1 - LOG.item.nunique() / 408, abs=0.01)
    assert (new.id % 4 == new.target % 4).mean() > 0.9
    assert np.allclose(run.score(lists[["id", "target"]]).to_pandas().score, lists.score, 1e-4)
    assert int(run.neighbors("item:405", 1, type="item")[0].id[5:]) % 4 == 1
    best = run.recommend_new({"zed": [2, 6]}, 1, candidates=range(400, 404)).to_pandas()
    assert best.loc[0, ["id", "kind", "target"]].tolist() == ["zed", "user", 402]


def test_features_that_say_nothing_place_nothing():
    run = trained(features=ITEMS.assign(shelf="same"))
    assert "do not foretell" in run.warnings[-1] and not run.vector("item:405").any()
    with pytest.raises(UserError, match="No item has features"):
        trained(features={"user": ITEMS[:120].rename(columns={"item": "user"})})


def test_an_update_takes_new_users_and_the_features_of_new_items():
    old = trained(log=LOG[LOG.user < 110], features=ITEMS)
    arrivals = pd.DataFrame({"item": [501, 502], "shelf": ["b", "unheard of"]})
    new = old.update(LOG[LOG.user >= 110], features=arrivals)
    assert int(new.neighbors("item:501", 1, type="item")[0].id[5:]) % 4 == 1
    assert drift_of(old.embeddings, new.vectors(old.ids)).mean() < 0.1
    lists = new.recommend(range(110, 120), 5).to_pandas()
    assert (lists.id % 4 == lists.target % 4).mean() > 0.9
    assert lists.merge(LOG, left_on=["id", "target"], right_on=TYPES).empty
    with pytest.raises(UserError, match="Give the same ones"):
        old.update([(1, 7000)], features=arrivals.assign(price=3.5))


@pytest.mark.parametrize("recipe", QUICK)
def test_a_later_log_is_scored_without_what_the_run_has_trained_on(write, cli, recipe):
    first, later = LOG[LOG.index % 6 > 0], LOG[::6]
    run = trained(recipe, first)
    scores = run.evaluate(later)
    assert run.evaluate(LOG) == scores and scores["recall@20"] > scores["popularity_recall@20"]
    code, printed, _ = cli(
        "evaluate", run.path, f"test_edges={write('t.csv', later.to_csv(index=False))}"
    )
    assert code == 0 and f"recall@20: {scores['recall@20']:.4f}" in printed
    for seen_it in (run.update(later), trained("fast", first, init_from=trained("fast"))):
        with pytest.raises(UserError, match="has trained on all of these pairs"):
            seen_it.evaluate(later[later.item.isin(first.item)])


def test_a_stored_model_with_a_trend_and_new_items_lists_as_it_did():
    found = pgl_dist.load_run(STORED / "finished").recommend(top=5).to_pandas("text")
    stored = pd.read_csv(STORED / "lists.csv")
    assert np.allclose(found.score, stored.score, 1e-4) and list(found.target) == list(
        stored.target
    )


def test_new_items_are_recalled_far_above_chance(tmp_path):
    recall, chance = new_item_recall(800, 1000, tmp_path)
    assert recall > 3 * chance


def test_with_trends_the_lists_beat_recent_popularity_of_any_window(tmp_path):
    ours, *baselines, always = trend_recalls(1200, 800, tmp_path).values()
    assert ours > 1.05 * max(baselines) and baselines[0] > 2 * always
