"""A run answers the same whatever becomes of its inputs, and names any damage to itself."""

import logging
import shutil
from pathlib import Path

import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.config.recipes import recipes
from tests.support.stopping import train_until

EDGES = [(a, (a + step) % 40) for a in range(40) for step in (1, 2, 7)]
SMALL = {"embed_size": 8, "threads": 1}


@pytest.fixture
def edges(write):
    return write("edges.csv", "source,target\n" + "".join(f"n{a},n{b}\n" for a, b in EDGES))


def flip_last_bit(path):
    """In a new file, since the old one may share its bytes with the cache."""
    data = bytearray(path.read_bytes())
    data[-2] ^= 1
    path.unlink()
    path.write_bytes(data)


def test_lists_outlast_the_dataset(edges):
    lists = list(pgl_dist.train("fast", dataset=edges, output="run", **SMALL).recommend())
    edges.write_text(edges.read_text() + "n0,new\nn1,n20\n")
    assert list(pgl_dist.load_run("run").recommend()) == lists
    edges.unlink()
    Path("run").rename("moved")
    assert list(pgl_dist.load_run("moved").recommend()) == lists


def test_a_run_shares_its_graph_with_the_cache(edges):
    run = pgl_dist.train("fast", dataset=edges, **SMALL)
    assert (run.path / "input-graph/neighbors.npy").stat().st_nlink == 2


@pytest.mark.parametrize(
    "name",
    ["embeddings.npy", "nodes.txt", "model/v_node_embedding_part3", "input-graph/neighbors.npy"],
)
def test_a_flipped_bit_is_named(edges, name):
    run = pgl_dist.train("deepwalk", dataset=edges, **SMALL)
    flip_last_bit(run.path / name)
    with pytest.raises(UserError, match=f"{name} is damaged"):
        list(pgl_dist.load_run(run.path).recommend())


@pytest.mark.parametrize("name", ["model/sizes", "schema.json", "input_vectors.npy"])
def test_a_flipped_bit_in_a_gnn_is_named(name):
    run = pgl_dist.train("gcn_full", dataset="generated:nodes=60", epoch=1, hidden_size=8)
    flip_last_bit(run.path / name)
    with pytest.raises(UserError, match=f"{name} is damaged"):
        pgl_dist.load_run(run.path).predict()


@pytest.mark.parametrize(
    ("name", "text", "flipped"),
    [
        ("run.json", '"files"', '"filer"'),
        ("run.json", '"format": 4', '"format": 0'),
        ("run.json", '"checksum"', '"checksul"'),
        ("result.json", '"world_size": 1', '"world_size": 3'),
        ("metrics.jsonl", '"epoch": 1', '"epoch": 3'),
        ("input-graph/graph.json", '"checksums"', '"checksumr"'),
    ],
)
def test_a_flipped_bit_in_a_runs_own_records_is_named(edges, name, text, flipped):
    path = pgl_dist.train("fast", dataset=edges, output="run", **SMALL).path / name
    path.write_text(path.read_text().replace(text, flipped))
    with pytest.raises(UserError, match=f"{name} is damaged"):
        run = pgl_dist.load_run("run")
        assert run.result and run.history and run.graph


@pytest.mark.parametrize("name", ["links", "input-graph"])
def test_a_lost_folder_is_named(edges, name):
    pgl_dist.train("fast", dataset=edges, holdout=0.2, output="run", **SMALL)
    shutil.rmtree(f"run/{name}")
    with pytest.raises(UserError, match=f"has lost its {name}"):
        run = pgl_dist.load_run("run")
        assert run.graph and run.training_graph


def test_a_flipped_bit_in_a_stopped_runs_inputs_is_named():
    keys = {"dataset": "generated:nodes=60", "epoch": 3, "hidden_size": 8, "output": "run"}
    train_until(1, "gcn_full", log_every=1, **keys)
    flip_last_bit(Path("run/input_vectors.npy"))
    with pytest.raises(UserError, match=r"input_vectors\.npy is damaged"):
        pgl_dist.train("gcn_full", resume=True, **keys)


def test_an_edited_config_file_does_not_change_its_run(edges):
    train_until(1, "fast", dataset=edges, output="run", log_every=1, **SMALL)
    path = Path("run/config.yaml")
    path.write_text(path.read_text().replace("seed: 0", "seed: 1"))
    with pytest.raises(UserError, match="seed was 0 and is now 1"):
        pgl_dist.train(path, resume=True)


def test_warnings_outlast_a_resume(edges):
    def warn_and_fail(record):
        logging.getLogger("pgl_dist.anywhere").warning("A fact.")
        raise InterruptedError

    keys = {"dataset": edges, "output": "run", **SMALL}
    with pytest.raises(InterruptedError):
        pgl_dist.train("fast", callback=warn_and_fail, **keys)
    assert pgl_dist.train("fast", resume=True, **keys).warnings == ["A fact."]


def test_a_loaded_or_copied_recipe_joins_no_table_to_its_demo_graph(write):
    config = pgl_dist.load_config("gcn_full")
    table = str(write("nodes.csv", "id,age,label\n0,30,a\n1,40,b\n"))
    with pytest.raises(UserError, match="features= is given, but no graph"):
        pgl_dist.train({**config, "features": table, "labels": table})
    copy = write("mine.yaml", recipes()["gcn_full"].read_text() + f"labels: {table}\n")
    with pytest.raises(UserError, match="labels= is given, but no graph"):
        pgl_dist.train(copy)


def test_damaged_vectors_are_no_features(edges):
    flip_last_bit(
        pgl_dist.train("fast", dataset=edges, output="run", **SMALL).path / "embeddings.npy"
    )
    with pytest.raises(UserError, match=r"embeddings\.npy is damaged"):
        pgl_dist.load_graph(edges, features="run")


@pytest.mark.parametrize("name", ["neighbors.npy", "id_bytes.npy"])
def test_a_flipped_bit_in_a_saved_graph_is_named(edges, name):
    pgl_dist.load_graph(edges).save("saved")
    flip_last_bit(Path("saved", name))
    with pytest.raises(UserError, match=f"{name} is damaged"):
        pgl_dist.load_graph("saved")


def test_warnings_stay_with_the_run(edges):
    def warn(record):
        logging.getLogger("pgl_dist.anywhere").warning("A fact about <b>%s</b>.", "the data")

    run = pgl_dist.train("fast", dataset=edges, callback=warn, **SMALL)
    assert pgl_dist.load_run(run.path).warnings == ["A fact about <b>the data</b>."]
    assert pgl_dist.train("fast", dataset=edges, **SMALL).result["warnings"] == []


def test_other_times_do_not_resume(write):
    def log(shift):
        rows = (f"u{a},i{b},{(at + shift) % 120}\n" for at, (a, b) in enumerate(EDGES))
        return write("log.csv", "user,item,time\n" + "".join(rows))

    keys = {"node_types": ["user", "item"], "time_column": "time", "output": "run", **SMALL}
    train_until(1, "recommend", dataset=log(0), log_every=1, **keys)
    with pytest.raises(UserError, match="has changed"):
        pgl_dist.train("recommend", dataset=log(50), resume=True, **keys)


def test_feature_columns_that_swapped_names_do_not_resume(edges, write):
    rows = "".join(f"n{node},{node % 7},{node % 5},k{node % 2}\n" for node in range(40))
    table = write("nodes.csv", "id,age,size,label\n" + rows)
    keys = {"dataset": edges, "features": table, "labels": table, "epoch": 3, "output": "run"}
    train_until(1, "gcn_full", log_every=1, **keys)
    write("nodes.csv", "id,size,age,label\n" + rows)
    with pytest.raises(UserError, match="has changed"):
        pgl_dist.train("gcn_full", resume=True, **keys)
