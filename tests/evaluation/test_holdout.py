import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.data.load import load_dataset
from pgl_dist.evaluation.holdout import hold_out
from pgl_dist.evaluation.seen import Seen
from pgl_dist.job_config import build_config
from pgl_dist.ranking.relation import choose_relation
from tests.support.graphs import arcs_of
from tests.support.logs import TYPES, by_source, csv_text, taste_log

LOG = taste_log(30, 40, 10)
RATED = "user,item,rating"


def split(**keys):
    """The whole graph's arcs, the training graph, and the test edges, in ids."""
    config = build_config("recommend", keys)
    graph = load_dataset(config)
    held = hold_out(graph, config, Seen())
    kept, test = held.known, held.test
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
    assert "1 rows have a source that is not" in caplog.text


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
    keys = {"holdout": 0.2, "holdout_by": "latest", "time_column": "when", "directed": directed}
    arcs, kept, wanted = split(dataset=dataset, node_types=TYPES, **keys)
    latest = {(f"user:{u}", f"item:{i}") for u, i, when in rows if when in (8, 9)}
    assert set(wanted) == latest | {("user:tie", "item:0")}
    assert set(arcs_of(kept)) == arcs - both_ways(wanted)


@pytest.mark.parametrize("directed", [False, True])
def test_a_split_by_time_has_one_cut_off_for_all_sources_and_relations(write, directed):
    times = np.random.default_rng(0).permutation(len(LOG))
    buys = [(user, item, "buy", time) for (user, item), time in zip(LOG, times, strict=True)]
    clicks = [(user, item, "click", time - 20) for user, item, _, time in buys]
    write("log.csv", csv_text(buys + clicks, "user,item,deed,when"))
    keys = {"relation_column": "deed", "target_relation": "buy", "time_column": "when"}
    keys |= {"holdout": 0.2, "holdout_by": "time", "directed": directed}
    _, kept, wanted = split(dataset="log.csv", node_types=TYPES, **keys)
    assert set(wanted) == {(f"user:{u}", f"item:{i}") for u, i, _, time in buys if time >= 240}
    assert kept.records.times.max() == 239 and len(kept.records) == 240 + 260


def test_without_times_a_held_pair_loses_its_other_relations(write):
    write("click.csv", csv_text(LOG))
    write("buy.csv", csv_text(LOG[::2]))
    relations = {"user-click-item": "click.csv", "user-buy-item": "buy.csv"}
    for name in ("buy", "user-buy-item"):
        arcs, kept, wanted = split(relations=relations, holdout=0.2, target_relation=name)
        assert set(wanted) < {(f"user:{u}", f"item:{i}") for u, i in LOG[::2]}
        assert set(arcs_of(kept)) == arcs - both_ways(wanted)


@pytest.mark.parametrize("how", ["random", "latest", "file"])
def test_with_times_a_held_pair_keeps_just_its_earlier_events(write, how):
    deeds = {"click": -1, "buy": 0, "pay": 0, "review": 1}
    rows = [(u, i, d, 10 * n + after) for n, (u, i) in enumerate(LOG) for d, after in deeds.items()]
    keys = {"holdout": 0.2, "holdout_by": how}
    if how == "file":
        write("test.csv", csv_text(rows[1::20], "user,item,deed,when"))
        del rows[1::20]
        keys = {"test_edges": "test.csv"}
    write("log.csv", csv_text(rows, "user,item,deed,when"))
    keys |= {"relation_column": "deed", "target_relation": "buy", "time_column": "when"}
    _, kept, wanted = split(dataset="log.csv", node_types=TYPES, **keys)
    counts = [kept.records.in_relations([deed]).sum() for deed in deeds]
    assert counts == [300, *[300 - len(wanted)] * 3]


def test_a_pair_keeps_its_part_as_the_graph_grows(write):
    write("small.csv", csv_text(LOG))
    write("large.csv", csv_text([("new", "thing"), *taste_log(50, 60, 3), *LOG[::-1]]))
    arcs, _, wanted = split(dataset="small.csv", node_types=TYPES, holdout=0.3)
    later = split(dataset="large.csv", node_types=TYPES, holdout=0.3)[2]
    assert 65 < len(wanted) < 115 and set(wanted) == arcs & set(later)
    assert set(wanted) != set(split(dataset="small.csv", node_types=TYPES, holdout=0.3, seed=1)[2])


def test_rows_rated_low_are_no_test_edges(write):
    write("log.csv", csv_text([(*pair, 1 + n % 5) for n, pair in enumerate(LOG)], RATED))
    new = sorted(set(LOG[:, 1]) - set(LOG[:10, 1]))
    write("test.csv", csv_text([(0, new[0], 1), (0, new[1], 5)], RATED))
    wanted = split(dataset="log.csv", node_types=TYPES, test_edges="test.csv")[2]
    assert wanted == [("user:0", f"item:{new[1]}")]
    write("test.csv", csv_text([LOG[0], (0, new[1])]))
    assert split(dataset="log.csv", node_types=TYPES, test_edges="test.csv")[2] == wanted
    wanted = split(dataset="log.csv", node_types=TYPES, holdout=0.5)[2]
    assert not set(wanted) & {(f"user:{user}", f"item:{item}") for user, item in LOG[::5]}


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


@pytest.mark.parametrize("types", [TYPES, ["paper", "author"], ["author", "paper"]], ids=str)
def test_a_graph_from_python_is_ranked_from_the_type_that_came_first(types):
    assert choose_relation(pgl_dist.load_graph(LOG, node_types=types), {}).name == "-".join(types)


@pytest.mark.parametrize("header", ["item,user", "movieId,userId", "Item ID,customer"])
def test_a_header_tells_users_from_items_whose_ids_overlap(write, header):
    write("log.csv", csv_text(LOG[1:]))
    write("test.csv", csv_text([(3, 25), (4, 2)], header))
    wanted = split(dataset="log.csv", node_types=TYPES, test_edges="test.csv")[2]
    assert set(wanted) == {("user:25", "item:3"), ("user:2", "item:4")}
