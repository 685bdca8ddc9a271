import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

from pgl_dist import load_graph
from pgl_dist.data import request
from pgl_dist.data.cache import eviction


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("PGL_DIST_DATA", str(tmp_path / "cache"))
    return lambda: sorted(tmp_path.glob("cache/graphs/[!.]*"))


def is_mapped(array):
    base = array
    while isinstance(base, np.ndarray):
        base = base.base
    return isinstance(base, mmap.mmap) and not array.flags.writeable


def test_both_loads_are_maps_and_the_second_reads_nothing(write, monkeypatch):
    keys = {"features": write("x", "a 1 3\nb 2 4\n"), "labels": write("y", "b k\n")}
    first = load_graph(write("edges", "a b 2\n"), **keys)
    monkeypatch.delattr(request, "assemble")
    second = load_graph("edges", **keys)
    for graph in (first, second):
        arrays = (
            graph.offsets,
            graph.neighbors,
            graph.weights,
            graph.features,
            graph.labels.values,
        )
        assert all(map(is_mapped, arrays))
        assert graph.features.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("padding", [0, 300_000])
def test_a_changed_file_is_read_again_and_replaces_its_entry(write, entries, padding):
    graphs = []
    for last in "234":
        path = write("edges", "0 1\n" * padding + f"0 1\n1 {last}\n")
        os.utime(path, (0, 0))  # as `cp -p` may leave it
        graphs.append(load_graph(path))
    assert [graph.ids[2] for graph in graphs] == ["2", "3", "4"]
    assert len(entries()) == 1


def test_keys_and_node_files_are_part_of_the_entry(write):
    edges = write("edges", "a b\nb a\n")
    assert [load_graph(edges, directed=way).num_edges for way in (False, True)] == [1, 2]
    for name in "xy":
        assert load_graph(edges, labels=write("labels", f"a {name}\n")).labels.classes == (name,)


def test_the_least_recently_used_go_first(write, entries, monkeypatch):
    monkeypatch.setattr(eviction, "MAX_ENTRIES", 2)
    load_graph(write("a", "1 2\n"))
    [used] = entries()
    load_graph(write("b", "1 3\n"))
    for age, entry in enumerate(sorted(entries(), key=lambda entry: entry != used)):
        os.utime(entry, (age, age))
    load_graph("a")
    load_graph(write("c", "1 4\n"))
    assert len(entries()) == 2
    assert used in entries()
    monkeypatch.setenv("PGL_DIST_CACHE_GB", "1e-9")
    load_graph(write("d", "1 5\n"))
    assert len(entries()) == 1


def test_a_damaged_entry_is_made_again(write, entries):
    load_graph(write("edges", "1 2\n"))
    (entries()[0] / "neighbors.npy").write_bytes(b"")
    assert load_graph("edges").neighbors.tolist() == [1, 0]


def test_an_unwritable_cache_only_warns(write, caplog):
    write("cache", "a file where the folder should be")
    assert load_graph(write("edges", "1 2\n")).num_edges == 1
    assert "PGL_DIST_DATA" in caplog.text


def test_only_large_generated_graphs_are_cached(entries, monkeypatch):
    load_graph("generated:nodes=100")
    assert not entries()
    first = load_graph("generated:nodes=1000,features=1000")
    monkeypatch.setattr("pgl_dist.data.datasets.generated.generate_graph", None)
    assert is_mapped(first.features)
    np.testing.assert_array_equal(
        load_graph("generated:features=1000,nodes=1000").features, first.features
    )


def test_a_small_load_imports_no_heavy_library(write):
    script = (
        "import sys, pgl_dist\n"
        "pgl_dist.load_graph('edges', labels='labels')\n"
        "print(*{'pandas', 'scipy', 'networkx', 'paddle'} & set(sys.modules))"
    )
    write("edges", "a 2 0.5\n2 3 1\n")
    write("labels", "a x\n")
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == []


def test_eviction_spares_a_users_own_graphs_folder(write, monkeypatch):
    monkeypatch.setenv("PGL_DIST_CACHE_GB", "1e-9")
    own = write("cache/graphs/mine/edges.csv", "a,b\n")
    load_graph(own)
    assert own.exists()
