import json
import logging

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.models.knowledge import settings, tuning
from pgl_dist.models.knowledge.dataset import load_knowledge
from pgl_dist.models.knowledge.evaluation import Validation
from pgl_dist.models.knowledge.keys import TripleKeys
from pgl_dist.models.knowledge.schedule import Schedule
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.tables import Room
from tests.support.ranks import finish, on_ranks, start_command
from tests.support.stopping import train_until
from tests.support.triples import QUICK, as_text, town_triples, train

pytestmark = pytest.mark.slow

ROWS = town_triples()


@pytest.fixture
def towns(write):
    return str(write("towns.tsv", as_text(ROWS)))


@pytest.mark.parametrize("model", MODELS)
def test_each_model_completes_held_out_triples(model, towns):
    metrics = train(towns, model=model, epoch=20).metrics
    assert metrics["filtered_mrr"] > 0.4 and metrics["vectors_mrr"] > 0.35
    assert metrics["hits@1"] < metrics["hits@3"] < metrics["hits@10"]


def test_random_triples_score_at_chance_though_each_has_its_mirror():
    ends = np.random.default_rng(0).integers(400, size=(3000, 2))
    rows = [(f"e{a}", f"r{n % 3}", f"e{b}") for n, (a, b) in enumerate(ends)]
    metrics = train(rows + [row[::-1] for row in rows]).metrics
    assert metrics["filtered_mrr"] < 2 * np.log(400) / 400


def test_the_test_triples_change_nothing_that_is_learned():
    known = {name for row in ROWS[200:] for name in row}
    held = [row for row in ROWS[:200] if known.issuperset(row)]
    runs = [
        train({"train": ROWS[200:], "valid": held[:80], "test": test}, name, penalty=None)
        for name, test in (("first", held[80:130]), ("second", held[130:]))
    ]
    assert np.array_equal(runs[0].embeddings, runs[1].embeddings)
    assert runs[0].file("rules.npz").read_bytes() == runs[1].file("rules.npz").read_bytes()
    assert runs[0].metrics != runs[1].metrics


def test_unseen_entities_are_kept_and_rank_in_the_middle():
    run = train({"train": ROWS, "test": [("stranger", "likes", "alien")]})
    assert not run.vector("stranger").any() and "2 of the entities" in run.warnings[0]
    assert run.metrics["filtered_mrr"] == pytest.approx(2 / (len(run.ids) + 1), abs=1e-4)


def test_scores_follow_the_logs_of_the_weights():
    rows = [(f"h{n}", "r", f"t{k}", 9.0 if k == n % 2 else 1.0) for n in range(20) for k in (0, 1)]
    run = train(rows, weighted=True, split=[1, 0, 0], epoch=150, penalty=0.0001)
    scores = run.score([row[:3] for row in rows]).to_arrow()["tail_score"].to_numpy()
    gaps = scores[::2] - scores[1::2]
    np.testing.assert_allclose(gaps, np.log(9) * (-1) ** np.arange(20), atol=0.3)


def test_one_huge_weight_does_not_stop_the_other_triples():
    rows = [(*row, 1e9 if n % 400 == 0 else 1.0) for n, row in enumerate(ROWS)]
    assert train(rows, weighted=True).metrics["vectors_mrr"] > 0.35


def test_the_recipe_tunes_itself_and_its_config_repeats_the_run(towns, cli):
    assert cli("train", "knowledge_graph", f"dataset={towns}", "output=run", "epoch=10")[0] == 0
    run = pgl_dist.load_run("run")
    assert 0 < run.config.penalty < 0.15 and run.metrics["filtered_mrr"] > 0.4
    again = pgl_dist.train("run/config.yaml", output="again", threads=1)
    assert np.array_equal(again.embeddings, run.embeddings)


@pytest.mark.parametrize(("top", "found"), [(0.002, 0.002), (0.02, 0.02), (0.09, 0.09), (9, 0.15)])
def test_tuning_climbs_to_the_peak(top, found):
    class Trials:
        def scores(self, tried):
            return [-((np.sqrt(value) - np.sqrt(top)) ** 2) for value in tried]

    assert tuning._climb(tuning._PENALTIES, tuning._FIRST_PENALTIES, float, Trials())[1] == found


def test_a_large_graph_is_tuned_on_a_part(towns, monkeypatch, caplog):
    monkeypatch.setattr(tuning, "_MOST_TRIPLES", 700)
    monkeypatch.setattr(tuning, "_MOST_EPOCHS", 3)
    with caplog.at_level(logging.INFO):
        assert train(towns, penalty=None).metrics["filtered_mrr"] > 0.3
    assert "Short runs" in caplog.text


def test_a_collapsed_model_is_never_returned(towns):
    with pytest.raises(UserError, match=r"collapsed.*penalty=50"):
        train(towns, penalty=50.0, epoch=40)
    with pytest.raises(UserError):
        pgl_dist.load_run("run")


def test_a_diverged_model_is_refused_and_one_with_no_wrong_answer_is_not(towns):
    with pytest.raises(UserError, match=r"diverged.*learning_rate=10000"):
        train(towns, learning_rate=1e4)
    assert len(train([("a", "r", "a")], "loop").ids) == 1


def test_resuming_does_not_finish_a_model_that_was_refused(towns, monkeypatch):
    scores = iter([0.9])
    monkeypatch.setattr(Validation, "mrr", lambda *_: next(scores, 0.1))
    for resume in (False, True):
        with pytest.raises(UserError, match=r"collapsed from 0\.900 to 0\.100"):
            train(towns, epoch=2, resume=resume)


def test_short_runs_keep_to_the_spare_memory(towns):
    data = load_knowledge(TripleKeys(dataset=towns))
    assert tuning._small_graph(data, 10**6, 0)[2] == len(data.entities)
    assert tuning._small_graph(data, 100, 0)[2] <= 100


def test_training_winds_down_once_validation_stalls(towns):
    schedule = Schedule(1.0, 0, 1000)
    for step, mrr in zip(range(100, 500, 100), (0.3, 0.4, 0.39, 0.4), strict=True):
        schedule.note(mrr, step, steps_per_epoch=10, patience=2)
    assert [schedule.rate(step) for step in (400, 450, 500)] == pytest.approx([0.6, 0.3, 0])
    assert len(train(towns, epoch=300, eval_every=2).result["loss"]) < 150


@pytest.mark.parametrize("turns", [1, 3])
@pytest.mark.parametrize("when", [1, -1])
def test_a_stopped_job_resumes_to_the_same_run(when, turns, towns, tmp_path, monkeypatch):
    room = Room(turns, tmp_path)
    monkeypatch.setattr("pgl_dist.models.knowledge.trainer.choose_room", lambda *_: room)
    keys = {**QUICK, "dataset": towns, "log_every": 5, "patience": 1, "epoch": 30, "eval_every": 1}
    whole = pgl_dist.train("knowledge_graph", output="whole", **keys)
    step = [record["step"] for record in whole.history if record["kind"] == "step"][when]
    assert len(whole.result["loss"]) < 30  # so the last steps wind down
    train_until(step, "knowledge_graph", output="run", **keys)
    resumed = pgl_dist.train("run/config.yaml", resume=True)
    assert np.array_equal(resumed.embeddings, whole.embeddings)
    assert resumed.metrics == whole.metrics


def test_a_table_beyond_memory_is_trained_from_the_disk(towns, monkeypatch):
    monkeypatch.setattr(settings, "_BASE_BYTES", 0)
    keys = {"embed_size": 1024, "batch_size": 8, "neg_pool": 32, "epoch": 6}
    run = train(towns, memory="3MB", **keys)
    assert run.result["table_layout"]["on_disk"] and run.result["table_layout"]["turns"] > 1
    assert run.metrics["filtered_mrr"] > 0.35
    with pytest.raises(UserError, match="Raise memory"):
        train(towns, "refused", memory="1MB", **keys)


def train_with_each_engine(towns):
    for engine in ("fused", "program"):
        train(towns, engine, engine=engine, epoch=1, model="rotate", batch_size=101, rules=False)
    train(towns, "ranks", epoch=20, penalty=None, seed=1)
    keys = {**QUICK, "dataset": towns, "log_every": 5}
    train_until(20, "knowledge_graph", output="stopped", **keys)


@pytest.mark.older_stack
def test_fleets_ranks_train_the_program_as_they_do_the_fused_step(towns):
    on_ranks(3, train_with_each_engine, towns)
    fused, program, ranks = map(pgl_dist.load_run, ("fused", "program", "ranks"))
    assert program.result["loss"] == pytest.approx(fused.result["loss"], rel=1e-3)
    assert np.mean(np.abs(program.embeddings - fused.embeddings)) < 1e-3
    assert ranks.result["world_size"] == 3 and ranks.metrics["filtered_mrr"] > 0.4
    assert pgl_dist.train("stopped/config.yaml", resume=True).metrics["filtered_mrr"] > 0.35


def train_in_turns(towns):
    from pgl_dist.models.knowledge import trainer

    trainer.choose_room = lambda *_: Room(2, ".")
    train(towns, epoch=25)


def test_ranks_without_shared_memory_take_their_rows_from_the_disk(towns, monkeypatch):
    monkeypatch.setenv("PGL_DIST_SHARED_MEMORY", "0")
    on_ranks(2, train_in_turns, towns)
    assert pgl_dist.load_run("run").metrics["filtered_mrr"] > 0.35


def test_local_ranks_may_have_steps_without_queries(write):
    write("tiny.tsv", "a\tr\tb\nb\tr\tc\nc\ts\ta\n")
    words = ["knowledge_graph", "dataset=tiny.tsv", "output=run", "embed_size=8", "--ranks", 4]
    finish(start_command("train", *words))
    [(_, _, _, _, tail, _)] = pgl_dist.load_run("run").complete([("a", "s", None)], top=1)
    assert tail in "abc"


def test_the_report_has_scores_by_relation(towns):
    run = train(towns)
    rows = json.loads(run.file("relation_scores.json").read_text())["relations"]
    mean = np.average([row["filtered_mrr"] for row in rows], weights=[r["triples"] for r in rows])
    assert mean == pytest.approx(run.metrics["filtered_mrr"], abs=2e-4)
    assert "lives_in" in run.report().read_text().partition("Scores by relation")[2]


@pytest.mark.parametrize(
    "key",
    [
        {"labels": "labels.csv"},
        {"directed": False},
        {"embed_size": 7},
        {"patience": 1, "eval_every": 0},
    ],
)
def test_keys_that_do_nothing_are_refused(key, towns):
    with pytest.raises(UserError, match=next(iter(key))):
        train(towns, **key)


@pytest.mark.quality
def test_the_recipe_reaches_the_published_score_on_umls(real_data):
    run = pgl_dist.train("knowledge_graph", dataset=real_data / "umls")
    assert run.metrics["filtered_mrr"] > 0.95 and run.metrics["vectors_mrr"] > 0.93


def test_private_triples_that_python_names_give_a_private_run(write):
    path = write("private.csv", "source,relation,target\n" + as_text(ROWS, ","))
    path.chmod(0o600)
    for name, dataset in (("parts", {"train": path}), ("graph", pgl_dist.load_graph(path))):
        assert not train(dataset, name, epoch=1).path.stat().st_mode & 0o077
