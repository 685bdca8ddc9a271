"""A file of many blocks gives one graph, or one error, however many threads read it."""

import gzip

import numpy as np
import pyarrow as pa
import pytest

import pgl_dist
from pgl_dist.data.tabular import source, text
from pgl_dist.devices.host import default_threads, using_threads
from pgl_dist.graph.store import fingerprint

ROWS = 400_000


@pytest.fixture(scope="module")
def lines():
    """Seven blocks, which one thread reads in two spans after the first block."""
    ends = np.random.default_rng(0).integers(10**7, 10**7 + 50_000, size=(ROWS, 2))
    return [b"%d,%d\n" % (source, target) for source, target in ends.tolist()]


def load(path, threads, monkeypatch):
    monkeypatch.setenv("PGL_DIST_DATA", f"cache-{threads}")
    with using_threads(threads):
        return pgl_dist.load_graph(path)


@pytest.mark.parametrize("last", ["5,6", "ann,bob\n", "北京市,上海市\n"])
def test_the_graph_is_that_of_the_same_rows_in_memory(last, lines, write, monkeypatch):
    data = b"".join(lines) + last.encode()
    cells = data.decode().replace(",", " ").split()
    table = pa.table({"source": cells[::2], "target": cells[1::2]})
    expected, path = fingerprint(pgl_dist.load_graph(table)), write("edges.csv", data)
    for threads in (1, 3):
        assert fingerprint(load(path, threads, monkeypatch)) == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_the_first_bad_row_is_named_by_its_line(threads, lines, write, monkeypatch):
    rows = [*lines[:320_000], b"1\n", *lines[320_000:330_000], b"2\n", *lines[330_000:], b"\0"]
    with pytest.raises(pgl_dist.UserError, match=r"line 320001 \('1'\)"):
        load(write("edges.csv", b"".join(rows)), threads, monkeypatch)


@pytest.mark.parametrize("place", [2 << 20, (5 << 20) - 1, 5 << 20])
@pytest.mark.parametrize("kind", ["ascii", "letters", "long line", "packed"])
def test_spans_hold_the_text_of_the_blocks(kind, place, lines, write):
    data = b"".join(lines)
    inserted = {"letters": "北京市".encode() * 50, "long line": b"x" * (2 << 20)}.get(kind, b"")
    data = data[:place] + inserted + data[place:]
    path = write("edges.csv", gzip.compress(data, 0) if kind == "packed" else data)
    blocks = source.text_blocks(path)
    start = next(blocks)
    with using_threads(1):
        spans = [bytes(span) for span in source.in_spans(path, start, blocks)]
    assert b"".join([start, *spans]) == data
    assert kind != "ascii" or len(spans) == 2


def test_a_late_nul_byte_is_refused(lines, write):
    with pytest.raises(pgl_dist.UserError, match="NUL bytes"):
        pgl_dist.load_graph(write("edges.csv", b"".join([*lines, b"1,\0\n"])))


def test_a_job_loads_on_its_own_number_of_threads(write, monkeypatch):
    class Reached(Exception):
        pass

    def scanner(form, first_line, threads, mend):
        raise Reached(threads)

    before = default_threads()
    monkeypatch.setattr(text, "TableScanner", scanner)
    with pytest.raises(Reached) as reached:
        pgl_dist.train("deepwalk", dataset=str(write("edges.csv", "1,2\n")), threads=before + 1)
    assert reached.value.args == (before + 1,) and default_threads() == before
