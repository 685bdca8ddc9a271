import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.config.load import build_config
from pgl_dist.data.load import load_dataset
from pgl_dist.evaluation.split import split_edges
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
