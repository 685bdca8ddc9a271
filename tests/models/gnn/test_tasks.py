"""Each task's loss and scores, against scikit-learn, on one rank and on three."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import pgl_dist
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.node_data import Labels, Split
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.learner import load_model
from pgl_dist.models.gnn.ops.native import NativeOps
from pgl_dist.models.gnn.ops.stock import PaddleOps
from pgl_dist.models.gnn.tasks.choose import node_task
from pgl_dist.models.gnn.tasks.task import OwnLabels
from pgl_dist.runs.report.page import task_scores
from pgl_dist.runs.scores import read_scores, score_lines
from pgl_dist.sampling.blocks import whole_graph_block
from tests.models.gnn.reference_model import make_model
from tests.support.paths import ROOT
from tests.support.ranks import on_ranks
from tests.support.sampled import uneven_graph
from tests.support.stopping import train_until

SMALL = {"hidden_size": 8, "epoch": 4, "eval_every": 2, "threads": 1, "normalize_features": False}
JOBS = {
    "binary": ("sage_full", {"metric": "auto", "class_weight": "balanced", "inductive": True}),
    "classes": ("sage_distributed", {"metric": "auc"}),
    "several": ("gcn_cached", {"metric": "macro_f1", "class_weight": "balanced"}),
    "number": (
        "sage_distributed",
        {"task": "regression", "metric": "rmse", "model": "gcn", "residual": True},
    ),
    "numbers": ("gat_full", {"task": "regression"}),
}


def graph_with(kind):
    """Its two validation nodes leave a third rank with none."""
    graph = uneven_graph()
    noisy = graph.features + np.random.default_rng(5).normal(0, 1, graph.features.shape)
    labels = {
        "binary": Labels((noisy[:, 0] < 1.5).astype(np.int32), ("fraud", "ok")),
        "classes": Labels(noisy[:, :3].argmax(1).astype(np.int32), ("a", "b", "<i>c</i>")),
        "several": Labels(noisy[:, :3] > 0.5, ("a", "b", "c")),
        "number": Labels(noisy[:, :1].astype(np.float32), ("price",)),
        "numbers": Labels((noisy[:, :2] * [1e4, 0.01] + 5).astype(np.float32), ("<b>", "y")),
    }[kind]
    rest = graph.split.valid
    differs = (labels.values[rest] != labels.values[rest[0]]).reshape(len(rest), -1).any(1)
    split = Split(graph.split.train, rest[[0, differs.argmax()]], graph.split.test)
    return replace(graph, labels=labels, split=split)


def train_all(folder):
    for kind, (recipe, keys) in JOBS.items():
        pgl_dist.train(recipe, graph_with(kind), output=f"{folder}/{kind}", **SMALL, **keys)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        train_all(folder / "1")
        on_ranks(3, train_all, folder / "3")
    return lambda ranks, kind: pgl_dist.load_run(folder / str(ranks) / kind)


def expected_metrics(kind, outputs, truth):
    if kind.startswith("number"):
        errors = sk.mean_squared_error(truth, outputs, multioutput="raw_values")
        return {"r2": sk.r2_score(truth, outputs), "rmse": np.sqrt(errors).mean()}
    guesses = outputs > 0 if kind == "several" else outputs.argmax(1)
    found = {"macro_f1": sk.f1_score(truth, guesses, average="macro", zero_division=0)}
    if kind == "several":
        found["micro_f1"] = sk.f1_score(truth, guesses, average="micro")
    else:
        found["accuracy"] = sk.accuracy_score(truth, guesses)
        truth, outputs = np.eye(outputs.shape[1])[truth], softmax(outputs, axis=1)
    if kind == "binary":  # the rarer class is the one to find
        truth, outputs = truth[:, 0], outputs[:, 0]
    found["average_precision"] = sk.average_precision_score(truth, outputs)
    return found | {"auc": sk.roc_auc_score(truth, outputs)}


@pytest.mark.parametrize("kind", JOBS)
@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.slow
def test_metrics_and_baselines_equal_scikit_learns(runs, ranks, kind):
    run, graph = runs(ranks, kind), graph_with(kind)
    outputs = load_model(run).outputs([whole_graph_block(graph)] * 2, graph.features).final.numpy()
    outputs, values = outputs[graph.split.test].astype(float), graph.labels.values
    trained = values[graph.split.train].astype(float if graph.labels.numeric else int)
    guess = (
        trained.mean(0) - 0.5 * (kind == "several") if values.ndim == 2 else np.bincount(trained)
    )
    constant = np.tile(guess / (1 if values.ndim == 2 else guess.sum()), (len(outputs), 1))
    for found, given in ((run.metrics, outputs), (read_scores(run.path)["baselines"], constant)):
        expected = expected_metrics(kind, given, values[graph.split.test])
        test = {name[5:]: value for name, value in found.items() if name.startswith("test_")}
        assert test == pytest.approx(expected, rel=1e-5, abs=1e-6)
        assert found["test"] == test[run.config.metric]


@pytest.mark.parametrize("kind", JOBS)
@pytest.mark.slow
def test_three_ranks_train_as_one_does_and_keep_the_best_model(runs, kind):
    one, three = runs(1, kind), runs(3, kind)
    assert three.result["loss"] == pytest.approx(one.result["loss"], rel=1e-4)
    assert three.metrics == pytest.approx(one.metrics, rel=1e-3)
    best = min if one.config.metric == "rmse" else max
    assert one.metrics["valid"] == best(r["valid"] for r in one.history if r["kind"] == "eval")
    details = [read_scores(run.path)["detail"] for run in (one, three)]
    np.testing.assert_allclose(*(each.get("points", each.get("right")) for each in details), 1e-2)


@pytest.mark.slow
def test_evaluate_says_where_a_regression_has_its_scores(runs, cli):
    code, _, errors = cli("evaluate", runs(3, "numbers").path)
    assert code == 2 and "result.json" in errors and "too high" not in errors


@pytest.mark.slow
def test_the_report_has_classes_or_targets_with_their_names_as_text(runs):
    page = runs(3, "classes").report().read_text()
    assert "Confusion matrix" in page
    assert "<td>&lt;i&gt;c&lt;/i&gt;</td>" in page
    matrix, graph = read_scores(runs(3, "classes").path)["detail"], graph_with("classes")
    sizes = np.bincount(graph.labels.values[graph.split.test])
    assert np.sum(matrix["confusion"], axis=1).tolist() == sizes.tolist()
    page = runs(3, "numbers").report().read_text()
    assert "Predicted against true &lt;b&gt;" in page
    assert "always guessing the mean" in page


@pytest.mark.older_stack
@pytest.mark.parametrize("ops", [NativeOps(1), PaddleOps()], ids=lambda ops: ops.engine)
@pytest.mark.parametrize("weight", [None, "balanced"])
def test_the_losses_follow_their_formulas(ops, weight):
    from sklearn.utils.class_weight import compute_sample_weight

    logits = np.random.default_rng(0).standard_normal((9, 3), np.float32)
    rows, single = np.array([1, 4, 5, 8]), np.array([0, 2, 2, 2], np.int32)
    several = np.array([[1, 0, 1], [0, 0, 1], [0, 1, 0], [0, 1, 1]], bool)
    by_class = np.column_stack([compute_sample_weight(weight, column) for column in several.T])
    chances = softmax(logits[rows], axis=1)[range(4), single]
    config = GnnKeys(trainer="sampled", class_weight=weight)
    for labels, terms in (
        (single, -np.log(chances) * compute_sample_weight(weight, single)),
        (several, np.logaddexp(0, np.where(several, -logits[rows], logits[rows])) * by_class),
    ):
        task = node_task(config, OwnLabels("abc", labels, labels), Group("cpu"))
        loss = task.loss(make_model(ops, 3, 3), ops.tensor(logits), labels, 6, rows)
        found = [loss.ratios["loss"][0], 6 * loss.tensor.item()]
        assert found == pytest.approx([terms.sum()] * 2, rel=1e-5)


@pytest.mark.parametrize(
    ("sizes", "metric"), [((50, 50), "auc"), ((40, 30, 30), "accuracy"), ((60, 37, 3), "macro_f1")]
)
def test_the_default_metric_suits_the_classes(sizes, metric):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    own = OwnLabels("abc"[: len(sizes)], labels, labels)
    assert node_task(GnnKeys(trainer="sampled"), own, Group("cpu")).metric == metric


@pytest.mark.slow
def test_a_rare_class_that_is_never_found_is_shown_and_can_be_weighed(cli, caplog):
    graph = pgl_dist.generate_graph(nodes=1500, features=4)
    risk = graph.features[:, 0] / graph.features[:, 0].std()
    risk = risk + np.random.default_rng(0).normal(0, 1.2, len(risk))
    rare = (risk > np.quantile(risk, 0.97)).astype(np.int32)
    replace(graph, labels=Labels(rare, ("0", "1"))).save("rare")
    words = ("train", "sage_full", "dataset=rare", "epoch=15", "hidden_size=8", "threads=1")
    words += ("normalize_features=false", "input_dropout=0", "learning_rate=0.05")
    assert "(auc; always guessing '0' gives 0.5" in cli(*words)[1]
    _, printed, errors = cli(*words, "metric=accuracy")
    assert "(accuracy; always guessing '0' gives 0.9" in printed
    assert "test_macro_f1: 0.49" in printed
    assert "finds none of the test nodes of class '1'" in errors + caplog.text
    assert "no better than always guessing '0'" in errors + caplog.text
    cli(*words, "class_weight=balanced", "output=weighed")
    detail = read_scores(pgl_dist.load_run("weighed").path)["detail"]
    assert detail["right"][1] >= detail["true"][1] / 2


@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        ("gcn_full", {"preprocess": True}),
        ("gat_full", {"inductive": True}),
        ("gcn_sampled", {}),
        ("sage_sampled", {"aggregator": "pool"}),
    ],
)
@pytest.mark.slow
def test_the_unit_of_the_weights_changes_nothing_that_a_recipe_learns(recipe, keys):
    graph = uneven_graph()
    small = replace(graph, weights=graph.weights * np.float32(0.001))
    plain, scaled, unscaled = (
        pgl_dist.train(recipe, each, **SMALL, **keys, **more)
        for each, more in ((graph, {}), (small, {}), (small, {"weight_unit": 1}))
    )
    np.testing.assert_allclose(scaled.embeddings, plain.embeddings, atol=1e-3)
    assert abs(unscaled.embeddings - plain.embeddings).max() > 0.1
    again = load_model(scaled).layer(0, whole_graph_block(small), small.features)
    np.testing.assert_allclose(again.numpy(), scaled.embeddings, atol=1e-4)


def test_a_warm_start_keeps_the_unit_that_its_weights_were_trained_with():
    first = pgl_dist.train("gcn_full", uneven_graph(), **SMALL, weight_unit=1)
    again = pgl_dist.train("gcn_full", uneven_graph(), **SMALL | {"epoch": 0}, init_from=first.path)
    assert np.array_equal(again.embeddings, first.embeddings)


def test_stored_scores_of_format_1_are_printed_and_reported(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / "scores_format_1", tmp_path / "run")
    (folder / "run.json").write_text('{"format": 2}')
    metrics = {"test": 0.75, "test_accuracy": 0.75}
    assert (
        score_lines(folder, metrics)[0]
        == "test: 0.7500 (accuracy; always guessing 'a' gives 0.5000)"
    )
    assert "<td>b</td><td>2</td><td>1</td><td>1</td><td>0.5</td>" in task_scores(
        metrics, read_scores(folder)
    )


@pytest.mark.parametrize("recipe", ["sage_full", "sage_sampled"])
@pytest.mark.slow
def test_patience_stops_after_its_count_and_survives_a_resume(recipe):
    keys = {**SMALL, "epoch": 200, "eval_every": None, "patience": 3, "log_every": 1}
    keys["graph"] = replace(graph_with("classes"), split=uneven_graph().split)
    run = pgl_dist.train(recipe, **keys)
    scores = [record["valid"] for record in run.history if record["kind"] == "eval"]
    assert len(scores) == np.argmax(scores) + 1 + 3 == len(run.result["loss"])
    train_until(len(scores) - 1, recipe, output="broken", **keys)
    resumed = pgl_dist.train(recipe, output="broken", resume=True, **keys)
    assert resumed.result["loss"] == run.result["loss"]


def test_unsupervised_embeddings_are_scored_on_numeric_targets():
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer, StandardScaler

    graph = graph_with("number")
    run = pgl_dist.train("sage_unsupervised", graph, task="regression", **SMALL)
    train, test = (
        (run.embeddings[r], graph.labels.values[r])
        for r in vars(graph.split).values()
        if len(r) > 2
    )
    ridge = make_pipeline(StandardScaler(with_std=False), Normalizer(), Ridge(0.1)).fit(*train)
    assert run.metrics["test_r2"] == pytest.approx(ridge.score(*test), abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("number", {}, "measurements, not classes. Set task=regression"),
        ("classes", {"metric": "r2"}, "metric=r2 does not apply.*accuracy, macro_f1"),
        ("several", {"metric": "accuracy"}, "choices are: micro_f1"),
        ("number", {"task": "regression", "class_weight": "balanced"}, "no classes to weigh"),
        ("classes", {"patience": 2, "eval_every": 0}, "eval_every=0 turns them off"),
        ("classes", {"patience": 2, "split": [0.5, 0, 0.5]}, "nothing to validate on"),
        ("classes", {"weight_unit": 0}, "positive number"),
    ],
)
def test_keys_that_do_not_fit_the_labels_are_refused(kind, keys, message):
    with pytest.raises(UserError, match=message):
        pgl_dist.train("sage_full", graph_with(kind), **SMALL | keys)


@pytest.mark.parametrize(
    ("idle", "others"),
    [
        ({"metric": "macro_f1"}, {"eval_every": 0}),
        ({"hidden_size": 8}, {"num_layers": 1}),
        ({"dropout": 0.2}, {"num_layers": 1}),
        ({"weight_unit": 2.0}, {}),
        ({"residual": True}, {}),
    ],
)
def test_a_key_that_others_leave_with_no_effect_is_refused(idle, others):
    keys = {"dataset": "generated:nodes=60,features=4", "epoch": 0, "threads": 1, **others}
    with pytest.raises(UserError, match=f"Remove the key {next(iter(idle))}"):
        pgl_dist.train("sage_sampled", **keys, **idle)
    assert len(pgl_dist.train("sage_sampled", **keys).embeddings) == 60
