"""Updated vectors stay in their space, and new nodes join their own community."""

import numpy as np
import pytest

import pgl_dist
from benchmarks.daily import Days
from pgl_dist.graph.graph import arc_sources
from pgl_dist.runs.update_job import drift_of

GRAPH = pgl_dist.generate_graph(nodes=400, edges=4000, classes=4, mixing=0.05)
EDGES = np.column_stack([arc_sources(GRAPH), GRAPH.neighbors])
IS_NEW = np.arange(400) % 40 == 7
ISLAND = [(1000 + node, 1000 + (node + 1) % 5) for node in range(5)]
PLAIN = {"epoch": 10, "walk_len": 20, "win_size": 4}


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("recipe", "keys", "graph_keys"),
    [
        ("fast", {}, {}),
        ("fast", {"table_dtype": "float16"}, {"directed": True, "weighted": True}),
        ("deepwalk", PLAIN, {"weighted": True}),
        (
            "deepwalk",
            {**PLAIN, "shared_embedding": True, "optimizer": "adagrad", "learning_rate": 0.1},
            {},
        ),
        ("node2vec", {**PLAIN, "table_dtype": "float16"}, {"directed": True}),
        ("line", {"epoch": 60}, {}),
        ("line", {"epoch": 10, "propagate": True}, {"directed": True}),
    ],
)
def test_new_nodes_join_their_community_and_old_ones_stay(recipe, keys, graph_keys):
    edges = np.column_stack([EDGES, 1 + EDGES.sum(axis=1) % 3])[:, : 2 + ("weighted" in graph_keys)]
    later = IS_NEW[EDGES].any(axis=1)
    graph = pgl_dist.load_graph(edges[~later], **graph_keys)
    old = pgl_dist.train(recipe, graph, embed_size=16, threads=1, **keys)
    island = [(*pair, 1)[: edges.shape[1]] for pair in ISLAND]
    new = old.update(np.concatenate([edges[later], island]), threads=1)

    drift = drift_of(old.embeddings, new.vectors(old.ids)).mean()
    [record] = new.updates
    assert record["drift"] == pytest.approx(drift, abs=1e-5) and 0 < drift < 0.02
    assert (record["new_nodes"], record["detached_nodes"]) == (15, 5)
    vectors, classes = unit(new.vectors(range(400))), GRAPH.labels.values
    centres = np.array([vectors[~IS_NEW & (classes == k)].mean(axis=0) for k in range(4)])
    assert np.array_equal((vectors[IS_NEW] @ unit(centres).T).argmax(axis=1), classes[IS_NEW])
    assert int(new.neighbors(1000, 1)[0].id) > 1000


def test_metapaths_take_a_folder_with_a_file_for_each_relation(write):
    write("a/pa.txt", "".join(f"{p} {p % 10}\n{p} {(p + 2) % 10}\n" for p in range(40)))
    write("a/pv.txt", "".join(f"{p} {p % 2}\n" for p in range(40)))
    write("b/pa.txt", "40 0\n40 10\n")
    write("b/pv.txt", "40 0\n")
    files = {"paper-author": "pa.txt", "paper-venue": "pv.txt"}
    old = pgl_dist.train("metapath2vec", dataset="a", relations=files, embed_size=8, threads=1)
    new = old.update("b").update(write("c/pv.txt", "41 1\n"))
    assert [new.neighbors(f"paper:{p}", 1, type="venue")[0].id for p in (40, 41)] == [
        "venue:0",
        "venue:1",
    ]
    assert np.array_equal(new.vector("author:5"), old.vector("author:5"))


def test_a_tiny_component_that_joins_the_graph_takes_its_place_there():
    old = pgl_dist.train(
        "fast", pgl_dist.load_graph(np.concatenate([EDGES, ISLAND])), embed_size=16
    )
    new = old.update([(1000, 3)])
    nearest = next(one.id for one in new.neighbors(1002) if int(one.id) < 1000)
    assert GRAPH.labels.values[int(nearest)] == GRAPH.labels.values[3]
    before, after = (run.vector(1002) @ run.vector(3) for run in (old, new))
    assert after > before + 0.5


def test_a_dislike_alone_removes_its_edge_and_moves_nothing(write):
    log = "user,item,rating\na,x,5\nb,x,4\nb,y,5\nc,y,1\n"
    old = pgl_dist.train("fast", dataset=write("log.csv", log), node_types=["user", "item"])
    new = old.update(write("day.csv", "a,x,1\nd,y,1\n"))
    assert new.graph.num_edges == 2 and not new.vector("user:d").any()
    assert np.array_equal(new.vectors(old.ids), old.embeddings)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most_lost"), [("facebook_pages", 0.015), ("blogcatalog", 0.04)])
def test_a_month_of_updates_keeps_the_quality_and_the_first_classifier(
    real_data, tmp_path, name, most_lost
):
    days, rows = Days(pgl_dist.load_graph(real_data / name), 30), tmp_path / "rows.csv"
    run = first = pgl_dist.train("fast", dataset=days.write(rows, 0, 0), threads=1)
    for day in range(1, 31, 2):
        run = run.update(days.write(rows, day, day + 1), threads=1)
    full = pgl_dist.train("fast", dataset=days.write(rows, 0, 30), threads=1)
    updated, fresh = (days.micro_f1(days.classifier(one), one, days.every) for one in (run, full))
    assert updated > fresh - most_lost
    classifier = days.classifier(first)
    assert (
        days.micro_f1(classifier, run, days.old) > days.micro_f1(classifier, first, days.old) - 0.01
    )
