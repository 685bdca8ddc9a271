import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.models.knowledge.warm_start import stored_knowledge
from tests.support.paths import ROOT
from tests.support.stopping import train_until
from tests.support.triples import QUICK, as_text, named_part, town_triples, train

pytestmark = pytest.mark.slow

MISSING = [("person5", "lives_in", "town5"), ("firm3_0", "based_in", "town3")]
ROWS = [row for row in town_triples() if row not in MISSING]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("knowledge")
    (folder / "towns.tsv").write_text(as_text(ROWS))
    trained = train(folder / "towns.tsv", folder / "run", epoch=25)
    (folder / "towns.tsv").unlink()
    return trained


@pytest.mark.parametrize(
    "text",
    [
        "head,relation,tail\nperson5,lives_in,\n,based_in,town3\n",
        "tail;head;relation\r\n;person5;lives_in\r\ntown3;;based_in\r\n",
        "person5\tlives_in\t\n\tbased_in\ttown3\n",
        "head\trelation\ttail\nperson5\tlives_in\n\tbased_in\ttown3\n",
        "person5,lives_in,\n,based_in,town3",
        "person5 lives_in ?\n? based_in town3\n",
    ],
)
def test_complete_fills_either_end(text, run, write, cli):
    code, _, errors = cli(
        "complete", run.path, write("q.txt", text), "--output", "a.csv", "--top", 2
    )
    assert code == 0, errors
    header, *rows = csv.reader(Path("a.csv").read_text().splitlines())
    assert header == ["query", "rank", "head", "relation", "tail", "score"]
    assert [row[:2] for row in rows] == [["1", "1"], ["1", "2"], ["2", "1"], ["2", "2"]]
    assert [tuple(row[2:5]) for row in rows[::2]] == MISSING


@pytest.mark.parametrize(
    "text", ["\tbased_in\ttown3\n", ",based_in,town3\n", "relation,tail\nbased_in,town3"]
)
def test_a_file_may_have_only_open_heads(text, run, write):
    assert [row[2:5] for row in run.complete(write("q.txt", text), top=1)] == MISSING[1:]


def test_lists_have_all_but_the_training_triples_and_the_scores_of_score(run):
    found = run.complete(
        [("person7", "knows", None), (None, "knows", "person7")], 10**6
    ).to_pandas()
    trained = named_part(stored_knowledge(run), "train")
    every = {("person7", "knows", name) for name in run.ids}
    tails = found[found["query"] == 1]
    assert set(zip(tails["head"], tails.relation, tails["tail"], strict=True)) == every - trained
    assert every & trained and tails.score.is_monotonic_decreasing
    scores = run.score(found[["head", "relation", "tail"]]).to_pandas()
    expected = np.where(found["query"] == 1, scores.tail_score, scores.head_score)
    np.testing.assert_allclose(found.score, expected, atol=1e-4)


def test_the_metrics_follow_from_the_lists(run):
    data, ranks = stored_knowledge(run), []
    held = named_part(data, "valid") | named_part(data, "test")
    for triple in named_part(data, "test"):
        for query in ((*triple[:2], None), (None, *triple[1:])):
            listed = [row[2:5] for row in run.complete([query], top=10**6)]
            ranks.append([row for row in listed if row == triple or row not in held].index(triple))
    assert np.mean(1 / (np.array(ranks) + 1)) == pytest.approx(
        run.metrics["filtered_mrr"], abs=1e-3
    )


def test_score_tells_true_triples_from_false_ones(run, write, cli):
    write("t.csv", "head,relation,tail\nperson5,lives_in,town5\nperson5,lives_in,town6\n")
    assert cli("score", run.path, "t.csv", "--output", "s.parquet")[0] == 0
    true, false = pq.read_table("s.parquet").to_pylist()
    assert true["tail"] == "town5" and true["score"] > false["score"] + 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (("persn5", "lives_in", None), "query 2: .*no entity 'persn5'.*person5"),
        (("person5", "lives", "?"), "query 2: .*no relation 'lives'.*lives_in"),
        (("person5", "lives_in", "town5"), "query 2 .*leave the other end blank"),
        ((None, "lives_in", None), "query 2 .*give the relation and one end"),
    ],
)
def test_a_bad_query_is_named(query, message, run):
    with pytest.raises(UserError, match=message):
        run.complete([("person1", "knows", None), query])


def test_numbered_entities_may_come_as_floats_beside_blanks():
    numbers = {name: n for n, name in enumerate(sorted({row[k] for row in ROWS for k in (0, 2)}))}
    numbered = train([(numbers[h], r, numbers[t]) for h, r, t in ROWS], epoch=25)
    queries = {"head": [numbers["person5"], None], "tail": [None, numbers["town3"]]}
    frame = pd.DataFrame({**queries, "relation": ["lives_in", "based_in"]})
    assert next(iter(numbered.complete(frame)))[4] == str(numbers["town5"])


def test_other_questions_go_to_the_right_command(run):
    assert int(run.neighbors("person5", top=1)[0].id.removeprefix("person")) % 12 == 5
    with pytest.raises(UserError, match="pgl-dist complete"):
        run.recommend()
    with pytest.raises(UserError, match="knowledge_graph"):
        pgl_dist.train("fast", dataset="generated:nodes=50").complete([("1", "r", None)])


def test_exported_vectors_give_the_score_without_rules(cli):
    run = train(ROWS, rules=False)
    assert cli("export", "run", "--relations", "--output", "relations.npz")[0] == 0
    with np.load("relations.npz") as stored:
        relations = dict(zip(stored["ids"], stored["embeddings"], strict=True))
    [(*_, head_score, tail_score)] = run.score(MISSING[:1])
    person, town, lives_in, back = (
        first + 1j * second
        for first, second in (
            np.split(row, 2)
            for row in (
                *run.vectors(["person5", "town5"]),
                relations["lives_in"],
                relations["lives_in^-1"],
            )
        )
    )
    assert np.vdot(town, person * lives_in).real == pytest.approx(tail_score, abs=1e-4)
    assert np.vdot(person, town * back).real == pytest.approx(head_score, abs=1e-4)


@pytest.mark.older_stack
def test_the_persistables_load_in_paddle(run):
    import paddle

    folder = run.export("for-paddle", "paddle")
    blocks = [paddle.load(str(folder / f"persistables/entity_embedding_part{b}")) for b in range(8)]
    assert np.array_equal(np.hstack([np.array(block) for block in blocks]), run.embeddings)
    relations = paddle.load(str(folder / "persistables/relation_embedding_part0"))
    assert len(np.array(relations)) == len((folder / "relations.txt").read_text().split()) == 12


NEWCOMER = [
    ("zed", "works_for", "firm2_0"),
    ("zed", "knows", "person14"),
    ("zed", "likes", "town2"),
]


def mean_cosine(old, new):
    before, after = old.embeddings, new.vectors(old.ids)
    lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    return np.mean((before * after).sum(axis=1) / lengths)


def test_an_update_places_new_entities_and_keeps_the_old(run, write, cli):
    held = sorted(named_part(stored_knowledge(run), "test"))
    head, relation, tail = next(row for row in held if row[1] == "knows")
    write("new.tsv", as_text([*NEWCOMER, (tail, "likes", head)]))
    code, _, errors = cli("update", run.path, "new.tsv", "--output", "second")
    assert code == 0, errors
    new = pgl_dist.load_run("second")
    assert [row[4] for row in new.complete([("zed", "lives_in", None)], top=1)] == ["town2"]
    assert mean_cosine(run, new) > 0.95 and new.updates[0]["new_nodes"] == 1
    assert (head, relation, tail) in named_part(stored_knowledge(new), "train")
    assert new.metrics["filtered_mrr"] > run.metrics["filtered_mrr"] - 0.05
    with pytest.raises(UserError, match="has all of these triples"):
        new.update(NEWCOMER[:1], "third")
    full = pgl_dist.train("second/config.yaml", output="full", epoch=1)
    assert named_part(stored_knowledge(full), "test") == {*held, (tail, "likes", head)}


def test_init_from_goes_on_and_scores_nothing_that_its_source_learned(run):
    new = train(ROWS + NEWCOMER, init_from=run, split=[0.6, 0.2, 0.2], embed_size=None, epoch=5)
    assert mean_cosine(run, new) > 0.9 and "may have learned" in new.warnings[0]
    old, data = stored_knowledge(run), stored_knowledge(new)
    assert (
        named_part(old, "test")
        <= named_part(data, "test")
        <= named_part(old, "test") | set(NEWCOMER)
    )
    assert not named_part(data, "valid") & named_part(old, "train")
    with pytest.raises(UserError, match="model=complex embed_size=32"):
        train(ROWS, "other", init_from=run, model="transe")


def test_init_from_keeps_the_given_test_triples_that_its_source_never_had(run):
    old = stored_knowledge(run)
    learned = sorted(named_part(old, "train"))
    unlearned = {(t, r, h) for h, r, t in learned if r == "lives_in"}
    parts = {"train": learned[5:], "test": [*learned[:5], *unlearned]}
    keys = {**QUICK, "dataset": parts, "init_from": run, "epoch": 1, "log_every": 5}
    train_until(5, "knowledge_graph", output="new", **keys)
    new = pgl_dist.train("knowledge_graph", output="new", resume=True, **keys)
    assert named_part(stored_knowledge(new), "test") == unlearned


def test_init_from_leaves_no_mirror_of_a_drawn_triple_in_training():
    source = train({"train": ROWS[200:], "valid": ROWS[:100], "test": ROWS[100:200]}, epoch=1)
    new = train(ROWS, "new", init_from=source, split=[0.4, 0.2, 0.4], epoch=1)
    data = stored_knowledge(new)
    assert len(data.test) and not np.isin(data.test.pairs(), data.train.pairs()).any()


def test_an_update_counts_only_what_is_new_and_refuses_another_order(run):
    known = sorted(named_part(stored_knowledge(run), "train"))
    assert run.update(known + NEWCOMER, "second").updates[0]["new_edges"] == len(NEWCOMER)
    with pytest.raises(UserError, match=r"columns=\[1,3,2\]"):
        run.update([("zed", "town2", "lives_in")], "third")


def test_a_runs_odd_names_are_found_again_and_its_weights_are_not_asked_for(write):
    rows = [("% fat", "in", "crème", 0.5), ("crème", "in", "café", 2), ("café", "has", "% fat", 1)]
    odd = train(write("odd.tsv", as_text(rows)), comment="none", epoch=60)
    assert len(odd.complete(write("q.tsv", "% fat\thas\t\ncafe\u0301\tin\t\n"), 1).to_arrow()) == 2
    assert (
        len(odd.score(write("s.tsv", "% fat\tin\tcafé\t1\ncafé\tin\tcafé\t-1\n")).to_arrow()) == 2
    )
    assert "tea" in odd.update([("tea", "in", "café", 3)], "second")
    with pytest.raises(UserError, match="'weighted' has no use"):
        odd.score(rows, weighted=True)


def test_a_stored_run_of_format_1_answers_as_it_did():
    shutil.copytree(ROOT / "tests/fixtures/knowledge_format_1", "stored")
    run, expected = pgl_dist.load_run("stored/run"), pd.read_csv("stored/answers.csv")
    found = run.complete(Path("stored/queries.csv"), top=3).to_pandas()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
    assert len(run.fitted._model.rules.paths) and "by relation" in run.report().read_text()
    assert "zed" in run.update(NEWCOMER[:1], "updated")


def test_later_triples_are_scored_without_those_that_the_run_learned(run, write, cli):
    data = stored_knowledge(run)
    later = [*named_part(data, "test"), *sorted(named_part(data, "train"))[:50]]
    write("later.tsv", as_text(later))
    code, output, errors = cli("evaluate", run.path, "test_edges=later.tsv")
    assert code == 0 and "learned from 50" in errors
    assert f"filtered_mrr: {run.metrics['filtered_mrr']:.4f}" in output
    assert run.fitted.score_edges(NEWCOMER, {})["hits@10"] == 0
