"""The label is never a feature, whatever its source or spelling."""

import numpy as np
import pandas as pd
import pytest

from pgl_dist import UserError, load_graph, train

COUNT = 200
RING = [(k, (k + 1) % COUNT) for k in range(COUNT)]
RANDOM = np.random.default_rng(0)
FRAUD = RANDOM.integers(0, 2, COUNT)
PEOPLE = pd.DataFrame({"id": range(COUNT), "age": RANDOM.integers(18, 80, COUNT)})


def columns_of(graph):
    (table,) = graph.feature_columns.tables
    return [*table.names, *table.texts]


def test_by_any_route(write):
    people = PEOPLE.assign(fraud=FRAUD).sample(frac=1, random_state=0, ignore_index=True)
    people.to_csv("people.csv", index=False)
    people[["id", "fraud"]].to_csv("labels.csv", index=False)
    load_graph(RING, features="people.csv").save("saved")
    for graph in (
        load_graph(RING, features="people.csv", labels="labels.csv"),
        load_graph(RING, features="people.csv", labels="labels.csv", label_column=2),
        load_graph(RING, features=people, labels=people["fraud"]),
        load_graph(RING, features=people, labels=people["fraud"] > 0),
        load_graph(RING, features=people.drop(columns="fraud"), labels=people["fraud"]),
        load_graph("saved", labels="labels.csv"),
        load_graph("saved", labels=FRAUD),
        load_graph(load_graph(RING, labels="labels.csv"), features=people),
    ):
        assert columns_of(graph) == ["age"]
        assert graph.labels.values.tolist() == FRAUD.tolist()


@pytest.mark.parametrize(
    "copy",
    [
        5 - 2 * FRAUD,
        np.where(FRAUD, "yes", "no"),
        np.where(FRAUD, "x", None),
        np.where(np.arange(COUNT) % 3, FRAUD, np.nan),
        np.where(np.arange(COUNT) % 3, FRAUD, -1),
        np.array([["ok", "bad"], ["OK", "Bad"], ["unknown"] * 2])[np.arange(COUNT) % 3, FRAUD],
    ],
)
def test_under_any_coding(copy):
    people = PEOPLE.assign(flag=copy)
    assert columns_of(load_graph(RING, features=people, labels=FRAUD)) == ["age"]
    listed = load_graph(RING, features=people, labels=FRAUD, feature_columns=["age", "flag"])
    assert columns_of(listed) == ["age", "flag"]


def test_one_hot_classes_and_rescaled_targets_are_copies():
    classes = np.arange(COUNT) % 3
    matrix = np.column_stack([PEOPLE.age, np.eye(3)[classes]])
    assert load_graph(RING, features=matrix, labels=classes).features.shape[1] == 1
    several = RANDOM.random((COUNT, 3)) < 0.4
    graph = load_graph(RING, features=PEOPLE.assign(tag=several[:, 2]), labels=several)
    assert columns_of(graph) == ["age"]
    listed = ["|".join(np.array(["a", "b", "c"])[marks]) for marks in several]
    assert columns_of(load_graph(RING, features=PEOPLE.assign(x=listed), labels=several)) == ["age"]
    price = RANDOM.random(COUNT) + 1
    graph = load_graph(RING, features=PEOPLE.assign(log=np.log(price)), labels=price)
    assert columns_of(graph) == ["age"]
    for column, target in ((price, price.round(2)), (price.round(2), price)):
        graph = load_graph(RING, features=PEOPLE.assign(x=column), labels=target, task="regression")
        assert columns_of(graph) == ["age"]
    with pytest.raises(UserError, match=r"label itself.*feature_columns="):
        load_graph(RING, features=matrix[:, 1:], labels=classes)


def test_columns_that_pandas_numbered_are_not_namesakes():
    ids = [f"n{k}" for k in range(COUNT)]
    features, labels = pd.DataFrame(RANDOM.random((COUNT, 2)), ids), pd.Series(FRAUD, ids)
    assert load_graph([("n0", "n1")], features=features, labels=labels).features.shape[1] == 2


def test_a_strong_feature_is_no_copy():
    nearly = np.where(np.arange(COUNT) == 101, 1 - FRAUD, FRAUD)
    people = PEOPLE.assign(score=FRAUD + RANDOM.random(COUNT) / 2, nearly=nearly)
    assert columns_of(load_graph(RING, features=people, labels=FRAUD)) == ["age", "score", "nearly"]


@pytest.mark.slow
def test_nor_does_it_come_through_the_vectors_of_another_run():
    people = PEOPLE.assign(flag=FRAUD)
    for name, keys in {"all": {}, "chosen": {"feature_columns": ["age"]}}.items():
        graph = load_graph(RING, features=people, **keys)
        train("sage_unsupervised", graph, epoch=1, hidden_size=8, threads=1, output=name)
    with pytest.raises(UserError, match=r"'flag' among its features.*feature_columns="):
        load_graph(RING, features="all", labels=FRAUD)
    assert load_graph(RING, features="chosen", labels=FRAUD).labels
    assert load_graph(RING, features="all", labels=FRAUD[::-1]).labels
