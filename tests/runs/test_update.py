"""What an update promises, whatever the model."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from tests.support.logs import csv_text, taste_log
from tests.support.paths import ROOT

LOG = taste_log(users=60, items=40, each=8)
DAY = [(0, 100), (1, 100), (100, 100), (100, 4), (100, 8), (200, 200), (201, 200)]
SMALL = {"embed_size": 16, "threads": 1, "node_types": ["user", "item"]}
RECIPES = {"fast": {}, "deepwalk": {"epoch": 4}, "recommend": {"epoch": 0}}
UNRATED = {"rating_column": "none"}
FIXTURES = ROOT / "tests" / "fixtures"


def first_run(write, recipe="fast", **keys):
    dataset = write("log.csv", csv_text(LOG))
    write("day.csv", csv_text(DAY))
    return pgl_dist.train(recipe, dataset=dataset, output="old", **RECIPES[recipe], **SMALL, **keys)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_old_run_stays_and_the_new_one_stands_alone(write, cli, recipe):
    old = first_run(write, recipe, holdout=0.2)
    before = contents("old")
    code, printed, _ = cli("update", "old", "day.csv", "--output", "new")
    assert code == 0 and "new_nodes: 5" in printed
    assert contents("old") == before and old.metrics
    for path in ("log.csv", "day.csv"):
        Path(path).unlink()
    shutil.rmtree("old")

    new = pgl_dist.load_run("new")
    assert new.metrics == {} and new.link_test is None
    assert new.graph.num_edges == len(LOG) + len(DAY)
    assert new.vectors(["user:100", "item:100", "user:200"]).any(axis=1).all()
    assert len(new.neighbors("item:100")) == 10 and len(list(new.score([(100, 3)]))) == 1
    had = {(f"user:{user}", f"item:{item}") for user, item in [*LOG, *DAY]}
    assert not had & {(user, item) for user, _, item, _ in new.recommend(top=50)}
    assert new.export("vectors.parquet").exists() and new.report().exists()
    third = new.update([(300, 100)], "third")
    assert [update["new_nodes"] for update in third.updates] == [5, 1]
    warm = pgl_dist.train("fast", third.graph, init_from=third, embed_size=16, threads=1)
    assert "user:300" in warm
    full = pgl_dist.train("third/config.yaml", output="full")
    assert full.graph.num_edges == third.graph.num_edges and not full.updates


def test_the_same_rows_are_refused_in_any_order_and_form(write):
    new = first_run(write).update("day.csv", "new").update([(300, 1)], "newer")
    for again in (DAY[::-1], "log.csv", DAY[:2]):
        with pytest.raises(UserError, match="has these rows already"):
            new.update(again, "again")
    assert not list(Path().glob("*again*"))


def test_weights_add_up_but_the_whole_log_is_refused(write):
    rows = [(*pair, 2) for pair in LOG]
    old = pgl_dist.train("fast", dataset=write("log.csv", csv_text(rows, "u,i,weight")), **SMALL)
    new = old.update(rows[:3])
    assert new.graph.weights.sum() == old.graph.weights.sum() + 2 * 6
    for again in ("log.csv", [*rows, (100, 1, 1)]):
        with pytest.raises(UserError, match="would then count twice"):
            new.update(again)


@pytest.mark.parametrize("relation", [(), ("buy",)])
def test_held_out_weights_count_once(write, relation):
    rows = [(*pair, 2, *relation) for pair in LOG]
    header = "u,i,weight" + ",relation" * len(relation)
    log, tested, few, most = (
        write(f"{name}.csv", csv_text(part, header))
        for name, part in enumerate([rows, rows[::8], rows[:9], rows[:1] + rows[1::2]])
    )
    keys = {"epoch": 0, "eval_every": 0, "test_edges": tested, **SMALL}

    def gain(run, day):
        return (run.update(day).graph.weights.sum() - run.graph.weights.sum()) / 4

    run = pgl_dist.train("recommend", dataset=log, **keys)
    assert gain(run, tested) == 0 and gain(run, few) == 9
    with pytest.raises(UserError, match="would then count twice"):
        run.update(log)
    # Here the test is a log of its own, which has one pair of the dataset again.
    assert gain(pgl_dist.train("recommend", dataset=most, **keys), tested) == len(rows[::8])


@pytest.mark.parametrize("recipe", ["fast", "deepwalk"])
def test_an_edge_that_a_dislike_has_removed_is_still_not_scored(write, recipe):
    liked = write("liked.csv", csv_text([(*pair, 5) for pair in LOG], "u,i,rating"))
    low = write("low.csv", csv_text([(*pair, 1) for pair in LOG[::8]], "u,i,rating"))
    run = pgl_dist.train(recipe, dataset=liked, epoch=1, **SMALL).update(low).update(DAY, **UNRATED)
    with pytest.raises(UserError, match="has trained on all of its test edges"):
        pgl_dist.train("fast", LOG, init_from=run, test_edges=LOG[::8], **SMALL)


def test_later_files_are_read_by_the_runs_keys_even_two_updates_on(write):
    for name, rows in (("a", "é|b\nb|c\nc|é"), ("b", "c|d"), ("c", "d|é")):
        write(f"{name}.txt", f"2 9\n{rows}\n".encode("cp1252"))
    run = pgl_dist.train("fast", dataset="a.txt", skip_lines=1, encoding="cp1252", separator="|")
    assert list(run.update("b.txt").update("c.txt").ids) == ["b", "c", "d", "é"]


def test_an_output_that_is_taken_or_inside_the_run_is_refused(write):
    run = first_run(write)
    write("taken/notes.txt", "mine")
    for output, message in (("taken", "exists"), ("old", "as it is"), ("old/next", "as it is")):
        with pytest.raises(UserError, match=message):
            run.update("day.csv", output)
    with pytest.raises(UserError, match="'epoch' has no use here"):
        run.update("day.csv", "new", epoch=3)
    with pytest.raises(UserError, match="no loaded Graph"):
        run.update(run.graph)


def test_private_rows_make_a_private_run(write):
    run = first_run(write)
    Path("day.csv").chmod(0o600)
    assert not run.update("day.csv", "new").path.stat().st_mode & 0o077


KILLED_AT_A_SYNC = """
import os, signal, sys
import pgl_dist, pgl_dist.models.skipgram.local_smoothing, pgl_dist.runs.updating

def sync(descriptor):
    global left
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)

os.fsync = sync
for left in range(1, 1000, 3):
    if not os.fork():
        pgl_dist.load_run("old").update("day.csv", "new", threads=1)
        os._exit(0)
    assert os.wait()[1] == signal.SIGKILL
    if os.path.exists("new"):
        print(left)
        break
"""


@pytest.mark.slow
def test_a_kill_at_any_write_leaves_the_old_run_and_no_new_one_or_a_whole_one(write):
    old = first_run(write)
    before = contents("old")
    done = subprocess.run([sys.executable, "-c", KILLED_AT_A_SYNC], capture_output=True, check=True)
    assert int(done.stdout) > 10 and contents("old") == before
    assert np.array_equal(
        pgl_dist.load_run("new").embeddings, old.update("day.csv", "unbroken").embeddings
    )
    shutil.rmtree("new")
    old.update("day.csv", "new")
    assert not list(Path().glob(".*partial"))


@pytest.mark.parametrize(
    "name",
    [
        "smoothed_run_format_3",
        "smoothed_run_format_4",
        *(f"recommender_format_{n}" for n in (1, 2, 3)),
    ],
)
def test_a_stored_run_that_holds_its_graph_is_updated(name):
    old = pgl_dist.load_run(FIXTURES / name / "finished")
    graph, records = old.graph, old.graph.records
    relation = old._recommending().relation
    row = [graph.ids[relation.sources[-1]].rpartition(":")[2], "fresh"]
    keys = {"rating_column": "none", **({"weighted": False} if graph.weighted else {})}
    if records is not None and records.times is not None:
        row, keys["time_column"] = [*row, float(records.times.max())], 3
    if records is not None and records.relations is not None:
        keys["relation"] = records.relation_names[0]
    new = old.update([tuple(row)], "new", **keys)
    assert len(new.ids) == len(old.ids) + 1 and new.updates[0]["drift"] < 0.1
    assert new.config.get("link_score") == old.config.get("link_score") and list(new.recommend())


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("run_format_1/skipgram/finished", "Train it once more"),
        ("run_format_3/finished", "use `pgl-dist predict`"),
    ],
)
def test_other_stored_runs_are_told_what_to_do(name, advice):
    with pytest.raises(UserError, match=advice):
        pgl_dist.load_run(FIXTURES / name).update([(1, 2)], "new")
    assert not list(Path().iterdir())


def test_a_stored_update_scores_as_it_did_and_gives_its_kept_tables_to_init_from():
    folder = FIXTURES / "updated_run_format_1"
    run = pgl_dist.load_run(folder / "finished")
    scores = run.score([(40, 5), (-2, 9), (1, 2)]).to_arrow()["score"]
    assert np.allclose(scores, np.load(folder / "scores.npy"), atol=1e-4)
    assert [update["new_nodes"] for update in run.updates] == [2]
    warm = pgl_dist.train("fast", run.graph, init_from=run, embed_size=8, epoch=0, eval_every=0)
    kept, started = (one.fitted.tables()[0].read(slice(None)) for one in (run, warm))
    assert np.array_equal(started[warm.ids.rows_of(range(40))], kept)
