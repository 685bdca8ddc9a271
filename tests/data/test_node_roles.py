"""Which columns of a node table are features, labels and the split, in the forms users save."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pgl_dist import UserError, load_graph

COUNT = 12
RING = [(k, (k + 1) % COUNT) for k in range(COUNT)]


@pytest.fixture
def table(write):
    """A file with that header, and a row that `row` makes from each node's number."""
    return lambda header, row, name="t.csv": write(
        name, "\n".join([header, *(row(k) for k in range(COUNT))]) + "\n"
    )


def sizes(graph):
    return [len(part) for part in vars(graph.split).values()]


@pytest.mark.parametrize("names", ["train_mask,val_mask,test_mask", "isTrain,isValid,isTest"])
def test_masks_are_the_split_and_neither_features_nor_labels(table, names):
    path = table(f"id,kind,{names},x", lambda k: f"{k},{k % 2},{k < 6},{6 <= k < 8},{k >= 8},{k}.5")
    graph = load_graph(RING, features=path, labels=path)
    assert graph.features.tolist() == [[k + 0.5] for k in range(COUNT)]
    assert graph.labels.values.tolist() == [0, 1] * 6
    assert sizes(graph) == sizes(load_graph(RING, split=path)) == [6, 2, 4]


@pytest.mark.parametrize("name", ["valid", "train", "training"])
def test_a_lone_column_named_like_a_part_is_no_mask(table, name):
    path = table(f"id,{name},bus", lambda k: f"{k},{k % 2},{1 - k % 2}")
    graph = load_graph(RING, features=path)
    assert graph.features.shape[1] == 2 and graph.split is None
    assert load_graph(RING, labels=path).labels.classes == (name, "bus")


def test_a_table_given_as_the_split_may_have_a_lone_column_called_train(table):
    assert sizes(load_graph(RING, split=table("id,train", lambda k: f"{k},{k < 9}"))) == [9, 0, 3]


def test_a_column_of_parts_is_the_split(table):
    path = table("id,x,fold", lambda k: f"{k},{k},{'train' if k < 9 else 'test'}")
    graph = load_graph(RING, features=path)
    assert sizes(graph) == [9, 0, 3] and not graph.feature_columns.tables[0].texts


@pytest.mark.parametrize(
    ("header", "message"),
    [("id,x,train_mask,val_mask", "two masks"), ("id,x,z,split", "'0' is not a part")],
)
def test_a_split_that_cannot_be_read_is_refused_unless_another_is_set(table, header, message):
    path = table(header, lambda k: f"{k},{k},1,{k % 2}")
    with pytest.raises(UserError, match=f"{message}.*split="):
        load_graph(RING, features=path)
    assert sizes(load_graph(RING, features=path, split=[1, 0, 0])) == [COUNT, 0, 0]


def test_a_mask_array_is_never_read_backwards():
    mask = np.arange(COUNT) < 9
    assert load_graph(RING, split=mask).split.train.tolist() == list(range(9))
    assert sizes(load_graph(RING, split=np.column_stack([mask, ~mask, mask * 0]))) == [9, 3, 0]
    with pytest.raises(UserError, match="mask"):
        load_graph(RING, split=mask.astype(int))
    with pytest.raises(UserError, match="'0' is in two masks"):
        load_graph(RING, split=np.column_stack([mask] * 3))


def test_display_names_are_not_classes(table):
    gephi = table("Id,Label,timeset,modularity_class", lambda k: f"{k},Person {k},,{k % 3}")
    assert load_graph(RING, labels=gephi).labels.classes == ("0", "1", "2")
    with pytest.raises(UserError, match="label_column="):
        load_graph(RING, labels=table("Id,Label", lambda k: f"{k},Person {k}"))


def test_measurements_are_targets_and_ratings_are_classes(table):
    assert not load_graph(RING, labels=table("id,y", lambda k: f"{k},{k % 3}.5")).labels.numeric
    values = np.arange(COUNT) + 0.25
    path = table("id;y", lambda k: f"{k};{k},25")
    for labels in (path, values, dict(enumerate(values)), pd.Series(values)):
        assert load_graph(RING, labels=labels).labels.values[:, 0].tolist() == values.tolist()


def test_regression_takes_several_targets_and_blanks(table):
    path = table("id,age,low,high", lambda k: f"{k},{k},{-k},{2 * k if k else 'NA'}")
    keys = {"features": path, "labels": path, "task": "regression"}
    graph = load_graph(RING, **keys, label_column=["low", "high"])
    assert graph.labels.classes == ("low", "high") and graph.features.shape[1] == 1
    assert graph.labels.values[3].tolist() == [-3, 6]
    assert graph.labels.labelled_rows().tolist() == list(range(1, COUNT))
    with pytest.raises(UserError, match="label_column="):
        load_graph(RING, **keys)
    classes = load_graph(RING, labels=[10, 2] * 6)
    assert load_graph(classes, task="regression").labels.values[:2, 0].tolist() == [10, 2]
    with pytest.raises(UserError, match="'cat' is not a number"):
        load_graph(load_graph(RING, labels=["cat"] * COUNT), task="regression")


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("source", ["parts", "parts/*/part-*"])
def test_a_table_in_parts_is_the_whole_table(write, form, source):
    frame = pd.DataFrame({"id": range(COUNT), "x": np.arange(COUNT) / 2, "city": [*"abc"] * 4})
    edges = write("edges", "".join(f"{a} {b}\n" for a, b in RING))

    def save(number, rows):
        Path(f"parts/group={number}").mkdir(parents=True, exist_ok=True)
        getattr(rows, f"to_{form}")(f"parts/group={number}/part-0.{form}", index=False)

    save(0, frame[:5])
    save(1, frame[5:][["city", "x", "id"]])
    Path("parts/_SUCCESS").touch()
    graph = load_graph(edges, features=source)
    assert graph.features[:, 0].tolist() == [k / 2 for k in range(COUNT)]
    assert graph.feature_columns.codes[:, 0].tolist() == [0, 1, 2] * 4
    assert load_graph(edges, labels="parts").labels.values.tolist() == [0] * 5 + [1] * 7
    save(1, frame[5:].rename(columns={"x": "y"}))
    with pytest.raises(UserError, match="not parts of one table"):
        load_graph(edges, features=source)


def test_rows_may_end_at_their_last_value_unless_only_one_does(table):
    path = table("id\tlabel\tx\tz", lambda k: f"{k}\t{k % 2}\t1" + "\t2" * (k % 3 > 0))
    graph = load_graph(RING, features=path, labels=path)
    np.testing.assert_array_equal(graph.features[:2], [[1, np.nan], [1, 2]])
    with pytest.raises(UserError, match="line 13"):
        load_graph(RING, features=table("id,x,z", lambda k: f"{k},1" + ",2" * (k < 11)))


@pytest.mark.parametrize("last", ["Total,9,9", "All nodes,3,30"])
def test_a_row_of_totals_is_refused(write, last):
    path = write("x", f"id,f,g\na,1,5\nb,1,5\nc,1,20\n{last}")
    with pytest.raises(UserError, match="looks like a total"):
        load_graph([("a", "b"), ("b", "c")], features=path)


def test_raw_columns_keep_their_blanks_categories_and_vectors(table):
    path = table("id,x,city,v", lambda k: f'{k},{k or "n/a"},{["b", "", "a"][k % 3]},"0.5, {k}"')
    for features in (path, pd.read_csv(path, keep_default_na=False)):
        graph = load_graph(RING, features=features)
        (columns,) = graph.feature_columns.tables
        assert (columns.names, columns.texts) == (["x", "v[0]", "v[1]"], {"city": ["a", "b"]})
        np.testing.assert_array_equal(graph.features[:2], [[np.nan, 0.5, 0], [1, 0.5, 1]])
        assert graph.feature_columns.codes[:3, 0].tolist() == [1, -1, 0]
    assert load_graph(RING, features=path, feature_columns=["x"]).features.shape[1] == 1
    coded = load_graph(RING, features=path, category_columns="x").feature_columns
    assert list(coded.tables[0].texts) == ["x", "city"]
    with pytest.raises(UserError, match="no column of categories called 'zip'"):
        load_graph(RING, features=path, category_columns=["zip"])
    with pytest.raises(UserError, match=r"'5 kg'.*category_columns=\[x\]"):
        load_graph(RING, features=table("id,x", lambda k: f"{k},{k}" + " kg" * (k == 5)))


def test_a_column_of_prose_or_of_records_stops_nothing(table):
    path = table("id,x,about", lambda k: f'{k},{k},"one\ntwo{" more" * 1000 * (k == 3)}"')
    frame = pd.DataFrame({"id": range(COUNT), "x": range(COUNT), "about": [{"a": 1}] * COUNT})
    for features in (path, frame):
        assert load_graph(RING, features=features).features[:, 0].tolist() == list(range(COUNT))


def test_each_type_has_its_own_table(write):
    keys = {"dataset": write("e", "1 1\n2 1\n"), "node_types": ["user", "item"]}
    tables = {"user": write("u", "id,age\n1,30\n2,40\n"), "item": write("i", "id,a,b\n1,5,6\n")}
    graph = load_graph(**keys, features=tables)
    assert graph.features.tolist() == [[5, 6, 0], [0, 0, 30], [0, 0, 40]]
    with pytest.raises(UserError, match="Did you mean 'user'"):
        load_graph(**keys, features={"users": tables["user"], "item": tables["item"]})


def test_sparse_features_stay_sparse_and_still_serve_as_an_array(write, monkeypatch):
    monkeypatch.setenv("PGL_DIST_DATA", str(Path("cache").absolute()))
    matrix = sparse.csr_matrix(([2.0, 6.0], ([3, 3], [7, 1_999_999])), (COUNT, 2_000_000))
    sparse.save_npz("x.npz", matrix)
    edges = write("edges", "".join(f"{a} {b}\n" for a, b in RING))
    graph = load_graph(edges, features="x.npz", normalize_features=True, split=[1, 0, 0])
    assert graph.feature_matrix.nnz == 2
    assert 0 < sum(file.stat().st_size for file in Path("cache").rglob("*.npy")) < 100_000
    assert type(graph.features) is np.ndarray and graph.features[3, 7] == 0.25
    assert replace(graph, features=np.ones((COUNT, 1))).features.shape == (COUNT, 1)


@pytest.mark.parametrize("words", [("f", "t"), ("No", "Yes"), ("F", "T")])
def test_masks_may_be_in_words(table, words):
    path = table("id,x,train_idx,test_idx", lambda k: f"{k},0.5,{words[k < 8]},{words[k > 8]}")
    graph = load_graph(RING, features=path)
    assert graph.split.train.tolist() == list(range(8)) and sizes(graph) == [8, 0, 3]
    assert not graph.feature_columns.tables[0].texts


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        (lambda k: f'"${k},120.50"' if k else "$5.00", [5, 1120.5]),
        (lambda k: f"{k + 60} kg", [60, 61]),
        (lambda k: f"1970-01-{k + 11}", [10, 11]),
        (lambda k: f"{k + 13}/01/1970", [12, 13]),
        (lambda k: k + 20 if k else "unknown", [np.nan, 21]),
    ],
)
def test_amounts_and_dates_are_numbers(table, cell, values):
    graph = load_graph(RING, features=table("id,x", lambda k: f"{k},{cell(k)}"))
    np.testing.assert_array_equal(graph.features[:2, 0], values)


def test_codes_with_a_few_letters_are_categories(table):
    path = table("id,zip", lambda k: f"{k},{'K1A0B' if k == 7 else 90_000 + k}")
    assert len(load_graph(RING, features=path).feature_columns.tables[0].texts["zip"]) == COUNT


@pytest.mark.parametrize(
    "cell",
    [
        lambda k: ["<1", ">20", *range(1, 21)][k % 22],
        lambda k: k**2 if k % 4 else f"A/5 {k}",
    ],
)
def test_numbers_among_many_texts_are_categories(cell):
    features = pd.DataFrame({"id": range(200), "x": [str(cell(k)) for k in range(200)]})
    assert list(load_graph(RING, features=features).feature_columns.tables[0].texts) == ["x"]


@pytest.mark.parametrize("place", [3, 595])
def test_a_cell_is_read_alike_wherever_it_stands(place):
    def load(odd, usual):
        cells = [odd if k == place else usual(k) for k in range(600)]
        pd.DataFrame({"id": range(600), "x": cells}).to_csv("t.csv", index=False)
        return load_graph(RING, features="t.csv")

    assert "12B" in load("12B", lambda k: k % 40).feature_columns.tables[0].texts["x"]
    for blank in ("unknown", "#DIV/0!"):
        assert np.flatnonzero(np.isnan(load(blank, lambda k: k / 7).features)).tolist() == [place]
    assert load("$-", lambda k: f"${k}.50").features[place] == 0
    with pytest.raises(UserError, match=r"'oops' is not.*category_columns=\[x\]"):
        load("oops", lambda k: k / 7)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["high", "very high", "low", "very low"], ("high", "low", "very high", "very low")),
        (["red", "blue", "red blue", "red"], ("blue", "red")),
        (["N", "Y", "n", "true"], ("N", "Y")),
        (["cat", "dog", "NA", "cat"], ("cat", "dog")),
        (["AS", "EU", "NA", "EU"], ("AS", "EU", "NA")),
    ],
)
def test_spellings_of_classes(table, cells, classes):
    path = table("id,label", lambda k: f"{k},{cells[k % 4]}")
    assert load_graph(RING, labels=path).labels.classes == classes


def test_the_label_may_stand_before_the_id(table):
    path = table("label,customer", lambda k: f"{'ab'[k % 2]},{k}")
    assert load_graph(RING, labels=path).labels.values.tolist() == [0, 1] * 6


def test_a_node_is_not_both_yes_and_no():
    labels = pd.DataFrame({"id": [*range(COUNT)] * 2, "label": [1] + [0] * (2 * COUNT - 1)})
    with pytest.raises(UserError, match="'0' is labelled both 0 and 1"):
        load_graph(RING, labels=labels)
    assert load_graph(RING, labels=labels, exact_classes=True).labels.multi_label


def test_the_only_column_named_like_an_id_need_not_be_first(table):
    path = table("income,user_id", lambda k: f"{100 + k}.0,{k}")
    for features in (path, pd.read_csv(path)[::-1].reset_index(drop=True)):
        assert load_graph(RING, features=features).features[:, 0].tolist() == [*range(100, 112)]


def test_columns_called_category_or_group_are_features(table):
    path = table("id,category,group,fraud", lambda k: f"{k},{k % 3},{k % 5},{k % 2}")
    graph = load_graph(RING, features=path, labels=path, label_column="fraud")
    assert graph.feature_columns.tables[0].names == ["category", "group"]
