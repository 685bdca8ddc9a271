"""A graph that is built through the disk, in pieces, equals the one that is built in memory."""

import errno
import mmap
import os
import tempfile
import threading
import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import pgl_dist
from pgl_dist.data import id_columns
from pgl_dist.data.tabular import columnar
from pgl_dist.data.tabular import parquet as parquet_tables
from pgl_dist.devices.host import using_threads
from pgl_dist.graph import adjacency
from pgl_dist.graph.store import fingerprint
from pgl_dist.storage import chunks, spool
from tests.support.graphs import arcs_of

ROWS = 3000


@pytest.fixture
def small_pieces(monkeypatch, tmp_path):
    """Gives the files that were spilled."""
    monkeypatch.setenv("PGL_DIST_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(spool, "MOST_HELD_BYTES", 1000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 700)
    monkeypatch.setattr(id_columns, "_MANY_CODES", 100)
    monkeypatch.setattr(adjacency, "SHARE_OF_MEMORY", 2000 / adjacency.host_memory())
    for module in (columnar, parquet_tables):
        monkeypatch.setattr(module, "PIECE_ROWS", 450)
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: files.append(make(**k)) or files[-1])
    return files


def edges(ids="dense", weighted=False):
    random = np.random.default_rng(0)
    ends = random.integers(700, size=(2, ROWS))
    ends[0, ::4] = 7  # a hub, whose row alone is longer than a run
    ends = {"dense": ends, "sparse": ends * 1000, "wide": (ends - 300) * 10**9}.get(ids, ends)
    columns = [[f"n{k}" for k in end] for end in ends] if ids == "text" else list(ends)
    columns += [random.integers(1, 5, ROWS)] * weighted
    return pa.table(columns, ["source", "target", "weight"][: len(columns)])


def save(table, form, parts):
    Path("edges").mkdir()
    for part, rows in enumerate(np.array_split(np.arange(len(table)), parts)):
        path, some = f"edges/part-{part}.{form}", table.take(rows)
        if form == "npy":
            np.save(path, np.column_stack(some.columns))
        elif form == "parquet":
            parquet.write_table(some, path)
        else:
            csv.write_csv(some, path, csv.WriteOptions(quoting_style="none"))
    return "edges"


def expected_arcs(table, directed):
    listed = {}
    for source, target, *weight in zip(*table.to_pydict().values(), strict=True):
        arc = (str(source), str(target))
        listed[arc] = listed.get(arc, 0) + sum(weight)
    both = {} if directed else {arc[::-1]: weight for arc, weight in listed.items()}
    arcs = {arc: max(listed.get(arc, 0), both.get(arc, 0)) for arc in listed | both}
    return arcs if table.num_columns == 3 else dict.fromkeys(arcs)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("form", ["csv", "parquet", "npy"])
@pytest.mark.parametrize(
    ("ids", "weighted", "directed"),
    [("dense", False, False), ("sparse", True, False), ("wide", False, True), ("text", True, True)],
)
def test_every_kind_of_file_streams(form, parts, ids, weighted, directed, small_pieces):
    table = edges("sparse" if (form, ids) == ("npy", "text") else ids, weighted)
    graph = pgl_dist.load_graph(save(table, form, parts), directed=directed)
    assert arcs_of(graph) == expected_arcs(table, directed)
    assert fingerprint(graph) == fingerprint(pgl_dist.load_graph(table, directed=directed))
    assert len(small_pieces) >= 3 and all(file.closed for file in small_pieces)
    assert len(list(Path("cache/graphs").iterdir())) == 1


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_relations_times_and_types_stream_too(form, small_pieces):
    random = np.random.default_rng(1)
    table = edges().append_column("relation", pa.array(random.choice(["buy", "view"], ROWS)))
    table = table.append_column("at", pa.array(random.integers(10**6, size=ROWS)))
    keys = {"time_column": "at", "relation_column": "relation", "node_types": ["user", "item"]}
    streamed, held = (pgl_dist.load_graph(one, **keys) for one in (save(table, form, 2), table))
    assert fingerprint(streamed) == fingerprint(held) and small_pieces
    np.testing.assert_equal(vars(streamed.records), vars(held.records))


def test_parts_without_weights_weigh_one_wherever_they_stand(small_pieces):
    for part, rows in enumerate([[[0, 1]], [[1, 2, 5]], [[2, 3]]]):
        np.save(f"edges-{part}.npy", rows)
    arcs = arcs_of(pgl_dist.load_graph("edges-*.npy", directed=True))
    assert arcs == {("0", "1"): 1, ("1", "2"): 5, ("2", "3"): 1}


@pytest.mark.parametrize("in_columns", [False, True])
def test_short_and_empty_array_parts_lie_as_the_long_ones_do(in_columns):
    pairs = np.arange(22).reshape(-1, 2)
    for part, rows in enumerate(np.split(pairs, [2, 2, 8])):
        np.save(f"edges-{part}.npy", rows.T if in_columns else rows)
    arcs = arcs_of(pgl_dist.load_graph("edges-*.npy", directed=True))
    assert set(arcs) == {(str(source), str(target)) for source, target in pairs}


def test_a_bad_row_in_a_later_piece_is_named_by_its_row_in_the_file(small_pieces):
    targets = [0.5 if row == 1233 else float(row) for row in range(ROWS)]
    parquet.write_table(edges().set_column(1, "target", pa.array(targets)), "edges.parquet")
    with pytest.raises(pgl_dist.UserError, match=r"column 'target', row 1234 \(0.5\)"):
        pgl_dist.load_graph("edges.parquet")


def test_a_full_disk_leaves_the_graph_in_memory_and_says_so(small_pieces, monkeypatch, caplog):
    def full(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    graph = pgl_dist.load_graph(save(edges(), "parquet", 1))
    assert arcs_of(graph) == expected_arcs(edges(), False)
    assert "could not be cached" in caplog.text and "No space left" in caplog.text


@pytest.mark.parametrize("room", [1, 2])
def test_a_full_disk_gets_its_room_back_before_the_graph_is_read_again(
    room, small_pieces, monkeypatch
):
    files, open_at_fallback, lock = [], [], threading.Lock()

    def filling(**_):
        with lock:
            if len(files) == room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            file = Path(f"spool-{len(files)}").open("w+b")  # noqa: SIM115
            files.append(weakref.ref(file))
        return file

    def build_csr(*given):
        open_at_fallback.extend(file for file in files if file() is not None)
        return adjacency.build_csr(*given)

    monkeypatch.setattr(tempfile, "TemporaryFile", filling)
    monkeypatch.setattr("pgl_dist.graph.graph.build_csr", build_csr)
    with using_threads(2):
        pgl_dist.load_graph(save(edges(weighted=True), "parquet", 1))
    assert len(files) == room and not open_at_fallback


def test_a_graph_that_the_memory_cannot_hold_is_refused_without_the_cache(monkeypatch):
    monkeypatch.setattr("pgl_dist.devices.memory.host_memory", lambda: 10_000)
    with pytest.raises(pgl_dist.UserError, match=r"for the graph.*with the cache on"):
        pgl_dist.load_graph(edges())


def test_a_spool_holds_no_more_than_its_share(small_pieces):
    with spool.spilling_to(Path()):
        short, long = (spool.spooled([np.arange(100)] * count, np.int32) for count in (2, 3))
    assert long.tolist() == [*range(100)] * 3 and short.tolist() == [*range(100)] * 2
    assert isinstance(long.base.obj, mmap.mmap) and len(small_pieces) == 1
