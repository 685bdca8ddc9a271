import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.data.load import load_dataset
from pgl_dist.evaluation.split import split_edges
from pgl_dist.job_config import build_config
from pgl_dist.ranking.relation import choose_relation
from tests.support.graphs import arcs_of
from tests.support.logs import TYPES, by_source, csv_text, taste_log

LOG = taste_log(30, 40, 10)


def split(**keys):
    """The whole graph's arcs, the training graph, and the test edges, in ids."""
    config = build_config("recommend", keys)
    graph = load_dataset(config)
    kept, test = split_edges(graph, config)
    wanted = [(graph.ids[s], graph.ids[t] if t >= 0 else None) for s, t in test.wanted.tolist()]
    return set(arcs_of(graph)), kept, wanted


def both_ways(pairs):
    return {*pairs, *(pair[::-1] for pair in pairs)}


def test_listed_edges_leave_training_and_unknown_targets_count_as_misses(write, caplog):
    own, other = int(LOG[0, 1]), min(set(LOG[:, 1]) - set(LOG[:10, 1]))
    rows = [(other, 0), (other, 0), (own, 0), ("x", 0), ("x", 0), ("y", 0), (own, "nobody")]
    write("test.csv", csv_text(rows, "item,user"))
    dataset = write("log.csv", csv_text(LOG))
    arcs, kept, wanted = split(dataset=dataset, node_types=TYPES, test_edges="test.csv")
    assert sorted(map(str, by_source(wanted)["user:0"])) == sorted(
        [f"item:{own}", f"item:{other}", "None", "None"]
    )
    assert len(wanted) == 4 and arcs - set(arcs_of(kept)) == both_ways([("user:0", f"item:{own}")])
    assert (
        "1 rows have a source that is not" in caplog.text and "1 test edges are in" in caplog.text
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"holdout": 0.2, "test_edges": "log.csv"}, "Set only one"),
        ({"holdout_by": "time"}, "such as holdout=0.2"),
        ({"holdout_by": "time", "holdout": 0.2}, "time_column"),
        ({"test_edges": "missing.csv"}, "is not a file"),
        ({"test_edges": "other.csv"}, "no row is a pair"),
        ({"test_edges": "log.csv"}, "none is left to train on"),
        ({"target_relation": "user-itme"}, "Did you mean 'item'"),
        ({"target_relation": "user-user"}, "No edge"),
        ({"target_relation": "user-buy-item"}, "no relation"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(write, keys, message):
    write("other.csv", "user,item\na,b\n")
    with pytest.raises(UserError, match=message):
        pgl_dist.train("fast", dataset=write("log.csv", csv_text(LOG)), node_types=TYPES, **keys)


@pytest.mark.parametrize("directed", [False, True])
def test_each_users_latest_targets_are_held_out(write, directed):
    rows = [(u, i, n % 10) for n, (u, i) in enumerate(LOG)]
    rows += [(0, LOG[0, 1], 99), ("once", 0, 5), ("tie", 1, 5), ("tie", 0, 5)]
    shuffled = [rows[n] for n in np.random.default_rng(0).permutation(len(rows) - 2)] + rows[-2:]
    dataset = write("log.csv", csv_text(shuffled, "user,item,when"))
    keys = {"holdout": 0.2, "holdout_by": "time", "time_column": "when", "directed": directed}
    arcs, kept, wanted = split(dataset=dataset, node_types=TYPES, **keys)
    latest = {(f"user:{u}", f"item:{i}") for u, i, when in rows if when in (8, 9)}
    assert set(wanted) == latest | {("user:tie", "item:0")}
    assert set(arcs_of(kept)) == arcs - both_ways(wanted)


def test_one_relation_is_held_out_and_the_others_stay(write):
    write("click.csv", csv_text(LOG))
    write("buy.csv", csv_text(LOG[::2]))
    relations = {"user-click-item": "click.csv", "user-buy-item": "buy.csv"}
    for name in ("buy", "user-buy-item"):
        arcs, kept, wanted = split(relations=relations, holdout=0.2, target_relation=name)
        assert len(wanted) == 30 and set(wanted) < {(f"user:{u}", f"item:{i}") for u, i in LOG[::2]}
        assert [kept.records.in_relations([r]).sum() for r in ("click", "buy")] == [300, 120]
        assert set(arcs_of(kept)) == arcs


def test_listed_edges_of_other_relations_are_no_test_edges(write):
    rows = [(user, item, "buy" if n % 2 else "click") for n, (user, item) in enumerate(LOG)]
    write("log.csv", csv_text(rows[4:], "user,item,deed"))
    write(
        "test.csv", csv_text([(*rows[14][:2], "click"), (1, rows[4][1], "buy")], "user,item,deed")
    )
    keys = {"relation_column": "deed", "target_relation": "buy", "test_edges": "test.csv"}
    assert split(dataset="log.csv", node_types=TYPES, **keys)[2] == [
        ("user:1", f"item:{rows[4][1]}")
    ]


@pytest.mark.parametrize("types", [TYPES, ["customer", "product"], ["author", "paper"]], ids=str)
def test_a_graph_from_python_is_ranked_from_its_people_or_warns(caplog, types):
    assert choose_relation(pgl_dist.load_graph(LOG, node_types=types), {}).name == "-".join(types)
    assert ("paper-author" in caplog.text) == ("author" in types)


@pytest.mark.parametrize("header", ["item,user", "movieId,userId", "Item ID,customer"])
def test_a_header_tells_users_from_items_whose_ids_overlap(write, caplog, header):
    write("log.csv", csv_text(LOG[1:]))
    write("test.csv", csv_text([(3, 25), (4, 2)], header))
    wanted = split(dataset="log.csv", node_types=TYPES, test_edges="test.csv")[2]
    assert set(wanted) == {("user:25", "item:3"), ("user:2", "item:4")}
    assert "other way round" not in caplog.text
    pgl_dist.load_graph("test.csv", node_types=TYPES)
    assert "other way round, set columns=[2,1]" in caplog.text
