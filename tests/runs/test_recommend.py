"""`recommend`, `score` and `neighbors --all` on runs of the trainers that learn vectors."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.storage.tensor_file import TensorFile
from tests.support.graphs import arcs_of
from tests.support.logs import TYPES, by_source, csv_text, log_graph, plain_metrics, taste_log
from tests.support.paths import ROOT
from tests.support.stored_runs import AWKWARD_IDS, stored_run

FIXTURES = ROOT / "tests" / "fixtures"
SMALL = {"epoch": 10, "embed_size": 16, "num_emb_part": 2, "threads": 1}
LOG = taste_log()


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def table(run, name):
    return np.hstack([TensorFile(run.path / "model" / f"{name}_part{n}").read() for n in (0, 1)])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    (folder / "train.csv").write_text(csv_text(np.delete(LOG, slice(2, None, 6), axis=0)))
    (folder / "test.csv").write_text(csv_text(LOG[2::6]))
    files = {"dataset": folder / "train.csv", "test_edges": folder / "test.csv"}
    return pgl_dist.train("deepwalk", node_types=TYPES, output=folder / "run", **files, **SMALL)


@pytest.mark.parametrize(
    ("keys", "power"),
    [({}, 0.75), ({"neg_sample_type": "average"}, 0), ({"shared_embedding": True}, 0.75)],
)
def test_lists_are_nodes_against_contexts_corrected_for_the_negatives(keys, power):
    everything = [(0, item) for item in range(80)]
    graph = log_graph([*LOG, *everything], nodes=["user:new"])
    run = pgl_dist.train("deepwalk", graph, **SMALL, **keys)
    nodes = run.embeddings
    contexts = nodes if "shared_embedding" in keys else table(run, "v_node_embedding")
    scores = nodes @ contexts.T + power * np.log(graph.outdegree().clip(min=0.5))
    rows, arcs, row_of = list(run.recommend(top=5)), arcs_of(graph), list(run.ids).index
    lists = by_source(rows)
    assert set(lists) == {f"user:{n}" for n in [*range(1, 120), "new"]}
    for user, items in lists.items():
        unseen = [n for n in run.ids if n.startswith("item:") and (user, n) not in arcs]
        best = np.sort(scores[row_of(user), graph.ids.rows_of(unseen)])[::-1][:5]
        assert set(items) < set(unseen)
        assert scores[row_of(user), graph.ids.rows_of(items)] == pytest.approx(best, abs=1e-5)
    again = [score for *_, score in run.score([(row[0], row[2]) for row in rows])]
    assert again == pytest.approx([row[3] for row in rows], abs=1e-5)


def test_the_runs_metrics_are_those_of_the_written_lists(cli, run):
    assert cli("recommend", run.path, "--top", 20, "--output", "lists.csv")[0] == 0
    header, *rows = read_rows("lists.csv")
    assert header == ["id", "rank", "target", "score"] and rows[19][1] == "20"
    wanted = by_source((f"user:{user}", f"item:{item}") for user, item in LOG[2::6])
    for name, value in plain_metrics(by_source(rows), wanted).items():
        assert run.metrics[name] == pytest.approx(value, abs=1e-4)
        assert value > 1.3 * run.metrics[f"popularity_{name}"]
    assert json.loads(cli("evaluate", run.path, "--json")[1]) == run.metrics


def test_chosen_nodes_the_other_direction_and_pairs(cli, run, write):
    write("some.txt", "user:7\nuser:3\nuser:7\n")
    cli("recommend", run.path, "--nodes", "some.txt", "--top", 2, "--output", "a.parquet")
    assert pq.read_table("a.parquet").equals(run.recommend([7, "user:3"], 2).to_arrow())
    [(_, _, user, _)] = run.recommend(["item:5"], 1, relation="item-user")
    assert user.startswith("user:")
    write("pairs.csv", "when;item;user\n1;5;9\n1;2;3\n1;5;9\n")
    assert cli("score", run.path, "pairs.csv", "--output", "scores.csv")[0] == 0
    pairs = [["user:9", "item:5"], ["user:3", "item:2"], ["user:9", "item:5"]]
    assert [row[:2] for row in read_rows("scores.csv")] == [["source", "target"], *pairs]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("recommend --output out.xlsx", "must end in"),
        ("recommend --output items.txt", "exists"),
        ("recommend --output out.csv --top 0", "at least 1"),
        ("recommend --output out.csv --nodes items.txt", "not a source of user-item"),
        ("recommend --output out.csv --history pairs.csv", "recipe `recommend`"),
        ("score pairs.csv --output out.csv", "has no node 'x'"),
        ("score pairs.csv --output out.csv top=3", "no use here"),
        ("neighbors --all --output out.csv --type itme", "Did you mean 'item'"),
        ("neighbors --all", "--output FILE"),
        ("neighbors", "one NODE"),
    ],
)
def test_bad_requests_are_refused(cli, run, write, words, message):
    write("items.txt", "item:1\n")
    write("pairs.csv", "user,item\n1,2\n1,x\n")
    command, *rest = words.split()
    code, _, errors = cli(command, run.path, *rest)
    assert code == 2 and message in errors and not Path("out.csv").exists()


@pytest.mark.slow
def test_a_run_below_popularity_says_so(cli, write):
    graph = ("dataset=log.csv", "node_types=[user,item]", "neg_sample_type=average")
    write(
        "log.csv",
        csv_text((u, i) for u in range(30) for i in (996, 997, 998, 999, 10 + u, 50 + u, 90 + u)),
    )
    trained = cli("train", "deepwalk", *graph, "holdout=0.2", "epoch=0", "output=run")
    for _, _, errors in (trained, cli("recommend", "run", "--output", "lists.csv")):
        assert "worse than popularity" in errors and "pgl-dist train recommend" in errors
    page = pgl_dist.load_run("run").report().read_text()
    assert "<td>popularity</td>" in page and "worse than popularity" in page


@pytest.mark.parametrize("trainer", ["skipgram", "sampled", "unsupervised", "full_graph"])
def test_runs_of_the_first_release_propose_new_links(trainer):
    runs = FIXTURES / "run_format_1"
    run = pgl_dist.load_run(runs / trainer / "finished")
    trained_on = run.path / "links" / "train.csv" if run.config.get("holdout") else runs / "graph"
    arcs = arcs_of(pgl_dist.load_graph(trained_on))
    lists = by_source(run.recommend(top=24, graph=runs / "graph"))
    for node in run.ids:
        assert set(lists[node]) == {n for n in run.ids if n != node and (node, n) not in arcs}
    with pytest.raises(UserError, match="not the same ones"):
        run.recommend(graph=log_graph(LOG))


@pytest.mark.parametrize("version", [1, 2])
def test_stored_links_open_and_rank_without_the_held_out_edges(cli, version):
    shutil.copytree(FIXTURES / f"links_format_{version}", ".", dirs_exist_ok=True)
    run = pgl_dist.load_run("run")
    scores = json.loads(cli("evaluate", "run", "--json")[1])
    assert scores["cosine_auc"] == run.metrics["auc"]
    assert scores.get("recall@20") == run.metrics.get("recall@20")
    trained_on = arcs_of(pgl_dist.load_graph("run/links/train.csv"))
    proposed = {(row[0], row[2]) for row in run.recommend(top=99)}
    assert proposed == {(a, b) for a in run.ids for b in run.ids if a != b} - set(trained_on)


def test_every_nodes_neighbours_equal_a_plain_search(cli):
    ids = [f"{kind}:{name}" for name in AWKWARD_IDS for kind in ("a", "=b")]
    run = stored_run(ids)
    unit = run.embeddings / np.linalg.norm(run.embeddings, axis=1, keepdims=True)
    for kind in (None, "=b"):
        lists = by_source(run.all_neighbors(4, type=kind))
        for row, node in enumerate(ids):
            others = [ids[n] for n in np.argsort(-unit @ unit[row]) if n != row]
            assert lists[node] == [n for n in others if n.startswith(kind or "")][:4]
            assert lists[node] == [one.id for one in run.neighbors(node, 4, type=kind)]
    cli("neighbors", run.path, "--all", "--type", "a", "--top", 1, "--output", "near.csv")
    assert [row[0] for row in read_rows("near.csv")[1:]] == [n.replace("=", "'=") for n in ids]
