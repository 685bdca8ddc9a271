"""What the user gives comes before what a recipe has."""

import pytest

from pgl_dist import UserError
from pgl_dist.job_config import build_config


@pytest.mark.parametrize("key", ["features", "labels", "split", "nodes"])
def test_a_demo_graph_is_never_joined_to_the_users_tables(key):
    with pytest.raises(UserError, match=rf"{key}= is given, but no graph.*dataset=cora"):
        build_config("tabular", {key: "table.csv"})
    assert build_config("tabular", {key: "table.csv", "dataset": "cora"}).dataset == "cora"


def test_a_demo_graph_serves_a_job_that_names_no_data():
    assert build_config("tabular", {"split": [0.5, 0.2, 0.3]}).dataset == "cora"
    assert build_config("fast", {"relations": {"a-b": "edges.csv"}}).dataset is None


def test_test_edges_take_the_place_of_a_recipes_holdout():
    keys = {"dataset": "edges.csv", "test_edges": "test.csv"}
    assert build_config("gcn_link", keys).holdout == 0
    with pytest.raises(UserError, match="only one"):
        build_config("gcn_link", {**keys, "holdout": 0.2})
