"""Later files are read as the dataset was."""

import json

import pandas as pd
import pytest

from pgl_dist import UserError, load_graph
from pgl_dist.data.pairs import later_keys, read_rows

LOG = "bill,what,how,rating,day,who\n1,x,buy,9,25/01/2024,a\n2,y,see,2,26/01/2024,b\n"
KEYS = {"columns": ["who", "what"], "time_column": "day", "relation_column": "how"}
TYPES = ("user", "item")


@pytest.fixture
def spec(write):
    return load_graph(write("log.csv", LOG), node_types=TYPES, **KEYS).spec


def test_the_spec_is_json_without_paths(spec):
    assert json.loads(json.dumps(spec)) == spec
    assert "log.csv" not in json.dumps(spec)
    assert (spec["edges"]["date_order"], spec["edges"]["min_rating"]) == ("dmy", 5.5)


@pytest.mark.parametrize(
    "text",
    [
        "day,Who,rating,what,how\n02/01/1970,c,5,x,buy\n03/01/1970,d,6,y,see\n",
        "7,x,buy,5,02/01/1970,c\n8,y,see,6,03/01/1970,d\n",
    ],
    ids=["by name", "by place"],
)
def test_columns_dates_and_ratings_follow_the_spec(write, spec, text):
    path = write("new.csv", text)
    rows = read_rows(path, spec, {}, TYPES, "buy")
    assert (rows.sources.to_pylist(), rows.targets.to_pylist()) == (["c", "d"], ["x", "y"])
    assert rows.times.tolist() == [86400, 2 * 86400]
    assert (rows.in_relation.tolist(), rows.liked.tolist()) == ([True, False], [False, True])
    graph = load_graph(path, **later_keys(spec, path, {}))
    assert [graph.ids[row] for row in graph.dislikes[0]] == ["user:c", "item:x"]


@pytest.mark.parametrize(
    "text", ["c,x\n", "what,who\nx,c\n", "source,target\nc,x\n", "item_id,user_id\nx,c\n"]
)
def test_plain_pairs(write, spec, text):
    path = write("pairs.csv", text)
    rows = read_rows(path, spec, {}, TYPES)
    assert (rows.sources.to_pylist(), rows.targets.to_pylist(), rows.times) == (["c"], ["x"], None)
    assert list(load_graph(path, **later_keys(spec, path, {})).ids) == ["item:x", "user:c"]


def test_frames_lists_and_given_keys(write, spec):
    frame = pd.DataFrame({"what": ["x"], "bill": [3], "who": ["c"]})
    for source in (frame, [("c", "x")]):
        assert read_rows(source, spec, {}, TYPES).sources.to_pylist() == ["c"]
    assert read_rows(frame, spec, {"columns": [2, 1]}, TYPES).sources.to_pylist() == [3]
    with pytest.raises(UserError, match="no use here"):
        read_rows(frame, spec, {"labels": "x"}, TYPES)


def test_each_file_of_relations_has_its_own_columns(write):
    write("buy.csv", "k_id,j_id\nx,a\n")
    write("see.csv", "j_id,k_id\na,y\n")
    files = {"item-sold-user": "buy.csv", "user-see-item": "see.csv"}
    spec = load_graph(relations=files).spec
    assert read_rows("buy.csv", spec, {}, TYPES, "see").sources.to_pylist() == ["a"]
    assert read_rows("see.csv", spec, {}, TYPES[::-1], "sold").sources.to_pylist() == ["y"]


def test_dislikes_that_the_dataset_did_not_have(write):
    path = write("new.csv", "user,item,event,stars\na,x,see,1\na,y,block,5\na,z,see,5\n")
    log = write("log.csv", "user,item,event\na,x,see\na,y,skip\n")

    def liked(**keys):
        return read_rows(path, load_graph(log, **keys).spec, {}, (None, None)).liked.tolist()

    assert liked() == [False, False, True]
    assert liked(rating_column="none", dislike_relations=[]) == [True, True, True]
    spec = load_graph(log, dislike_relations=["skip"], rating_column="none").spec
    assert load_graph(path, **later_keys(spec, path, {})).num_edges == 3
    assert load_graph(log, **later_keys(spec, log, {})).num_edges == 1


def test_ratings_as_weights(write):
    log = write("log.csv", "user,item,rating\na,x,5\na,y,1\n")
    spec = load_graph(log, columns=["user", "item", "rating"]).spec
    rows = read_rows(write("new.csv", "rating,item,user\n2,x,b\n4,y,b\n"), spec, {}, (None, None))
    assert (rows.weights.tolist(), rows.liked.tolist()) == ([2, 4], [False, True])


def test_relations_may_replace_a_typed_log(write, spec):
    write("new/edges.csv", "c,x\n")
    keys = later_keys(spec, "new", {"relations": {"user-buy-item": "edges.csv"}})
    assert list(load_graph("new", **keys).ids) == ["item:x", "user:c"]
