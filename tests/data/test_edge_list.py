import bz2
import csv
import gzip
import io
import logging
import lzma
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pgl_dist import UserError, load_graph
from pgl_dist.data import limits
from pgl_dist.data.tabular import source
from tests.support.graphs import arcs_of

PATH = {("a", "b"): None, ("b", "c"): None, ("c", "d"): None}
WEIGHTED = {("a", "b"): 0.5, ("b", "c"): 1250.0, ("c", "d"): 1.0}
NUMBERS = {("1", "2"): None, ("2", "3"): None, ("3", "4"): None}


def zipped(**members):
    """Holds no time: its bytes name tests, and parallel workers must agree on the names."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


@pytest.fixture
def read(write):
    return lambda content, **keys: arcs_of(
        load_graph(write("edges", content), directed=True, **keys)
    )


@pytest.mark.parametrize(
    "content",
    [
        "a b\nb c\nc d\n",
        "a\tb\r\nb\tc\r\nc\td",
        "a,b\rb,c\rc,d\r",
        "a|b\nb|c\nc|d\n",
        "a::b\nb::c\nc::d\n",
        "a\t\tb\nb c\nc \t d\n",
        "a, b,\nb , c,\n,,\nc,d\u00a0,\n",
        "\ufeffsource,target\na,b\n\nb,c\n\ufeffsource,target\nc,d\n",
        '# a "comment\n"a";"b"\n% another\n"b";"c"\n#one more here\n"c";"d"\n',
        "a b # first\nb c\nc d\n",
        "a  b\n  b c \nc d".encode("utf-16"),
        "a,b\nb,c\nc,d".encode("utf-16-le"),
        "a,b\nb,c\nc,d".encode("utf-32"),
        "My friends in 2020\na b\nb c\nc d\n",
        "Friends, by year\n\nFrom;To\na;b\nb;c\nc;d\n",
        "Friends,\n,\nSource,Target\na,b\nb,c\nc,d\n",
        "sep=;\r\nfollower;followed\r\na;b\r\nb;c\r\nc;d\r\n",
        ",who,whom\n0,a,b\n1,b,c\n2,c,d\n",
        "0,a,b\n1,b,c\n2,c,d\n",
        '"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n"3" "c" "d"\n',
        "Id,Target,Source,Type\n7,b,a,x\n8,c,b,x\n9,d,c,y\n",
        'src,dst,note\na,b,"two\nlines, ""quoted"""\nb,c,\nc,d,\n',
        "a b {}\nb c {'colour': 'red', 'x': 1}\nc d {}\n",
        " src | dst \n-----+-----\n a   | b\n b   | c\n c   | d\n(3 rows)\n",
        gzip.compress(b"a,b\nb,c\nc,d\n", mtime=0),
        bz2.compress(b"a,b\nb,c\nc,d\n"),
        lzma.compress(b"a,b\nb,c\nc,d\n"),
        zipped(README="About", edges="a,b\nb,c\nc,d\n"),
    ],
    ids=lambda content: repr(content)[:40],
)
def test_forms_of_one_graph(read, content):
    assert read(content) == PATH


@pytest.mark.parametrize(
    "content",
    [
        "who,whom\n1,2\n2,3\n3,4\n",
        "#FromNodeId\tToNodeId\n1\t2\n#9\t9\n2\t3\n3\t4\n",
        "Road map\n1 2\n2 3\n3 4\n",
        "Road map\nfrom to\n1 2\n2 3\n3 4\n",
        ",0,1\n0,1,2\n1,2,3\n2,3,4\n",
        "1,2\n2,3 # why\n3,4\n",
    ],
)
def test_forms_with_integer_ids(read, content):
    assert read(content) == NUMBERS


@pytest.mark.parametrize(
    "content",
    [
        "a b .5\nb c 1.25e3\nc d +1\n",
        "sep=;\na;b;0,5\nb;c;1.250,0\nc;d;1\n",
        "a b 0,5\nb c 1250,0\nc d 1,0\n",
        'a,b,0.5\nb,c,"1,250"\nc,d,1\n',
        "a;b;0,5\nb;c;1\u202f250\nc;d;1\n",
        "Weight,from,to\n0.5,a,b\n1250,b,c\n1,c,d\n",
        "a b {'weight': 0.5, 'x': 1}\nb c {'x': 1, 'weight': np.float64(1250.0)}\nc d {}\n",
    ],
)
def test_forms_of_weights(read, content):
    assert read(content) == WEIGHTED


def test_ids_stay_as_typed(write):
    ids = ["alice", "007", "7", "北京", "NA", "null", "1e5", "New York"]
    rows = "".join(f"{a},{b}\n" for a, b in zip(ids, ids[1:] + ids[:1], strict=True))
    assert list(load_graph(write("edges.csv", rows)).ids) == sorted(ids)


@pytest.mark.parametrize("header", ["", "source,target\n", "user,item\n", "id_1,id_2\n"])
@pytest.mark.parametrize(
    "ids", ["node1 node2 node3 node4", "user1 item1 user2 item2", "a target b c"]
)
def test_ids_that_resemble_the_names_of_columns(read, header, ids):
    a, b, c, d = ids.split()
    assert set(read(f"{header}{a},{b}\n{c},{d}\n")) == {(a, b), (c, d)}


def test_comments_after_the_first_block_and_a_long_preamble(read):
    assert read("# about\n" * 200_000 + "a b\n" + "# more\n" * 1000 + "b c\nc d\n") == PATH


def test_huge_ids_are_exact_and_take_two_rows(write):
    graph = load_graph(write("edges", "3000000000 9007199254740993\n"))
    assert (list(graph.ids), len(graph.offsets)) == (["3000000000", "9007199254740993"], 3)


@pytest.mark.parametrize("mark", [",", " ", "\t"])
def test_ids_may_hold_the_comment_character(read, mark):
    edges = [("#ai", "C#"), ("C#", "#ml"), ("#ml", "50%"), ("%x", "=1+1")]
    text = "# a comment\n" + "".join(f"{a}{mark}{b}\n" for a, b in edges)
    assert set(read(text)) == set(edges)
    assert set(read(text, comment="#%")) == {("C#", "#ml")}


def test_keys_settle_what_is_ambiguous(read):
    assert read("x;y;z\nb;0.5;a\n", columns=["z", "x", 2]) == {("a", "b"): 0.5}
    assert read("a,1 b,2\n", separator="space") == {("a,1", "b,2"): None}
    assert read("4 3\n1 2\n2 3\n3 4\n", skip_lines=1) == NUMBERS
    assert read("source,target\n", header=False) == {("source", "target"): None}
    assert read("北京,上海\n".encode("gb18030"), encoding="gb18030") == {("北京", "上海"): None}
    assert read("a\tb\t1,250\n", decimal="comma") == {("a", "b"): 1.25}
    assert read("#my graph\na b\n", comment="none") == {("#my", "graph"): None, ("a", "b"): None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2\n" * 999 + "7\n1 3\n", r"edges, line 1000 \('7'\)"),
        ("7\n1 2\n2 3\n", r"line 1 \('7'\)"),
        ("a\na b\nb c\n", r"line 1 \('a'\)"),
        ("1,2\n2,3\n3,4,5\n", r"line 3 .*3 columns"),
        *(
            (f"a b 1\nb c {w}\n", "line 2.*weighted=false")
            for w in ("-1", "nan", "inf", "x", "1e40")
        ),
        ("a\tb\t1,250\n", "decimal="),
        ("#my graph\na b\n", "comment="),
        ("id,who,whom\n1,a,b\n", "columns="),
        ("a\nb\n", "separator="),
        ('a,b\nb,"c\nd"\n', "line 2.*line break"),
        (f"a,b\nb,{'c' * 4097}\n", "line 2.*4096 bytes"),
        ("", "no rows"),
        ("# nothing\n", "no rows"),
        ("source,target\n", "no rows"),
        (bytes(range(256)), "encoding=|not text"),
        (gzip.compress(b"a b\n" * 99, mtime=0)[:-9], "download it again"),
        (zipped(**{"../x": "a b"}), "outside the archive"),
        (zipped(edges="a b", labels="a 1"), "2 data files"),
        (zipped(**{"xl/workbook.xml": ""}), "as CSV"),
        ('{"nodes": [], "links": []}', "JSON"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_ids_that_look_alike_are_reported_also_from_the_cache(read, caplog):
    for _ in range(2):
        caplog.clear()
        read("Ann,bob\nann,cy\n")
        assert "look alike" in caplog.text


def test_limits_on_lines_and_unpacked_size(read, monkeypatch):
    monkeypatch.setattr("pgl_dist.data.tabular.text.MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(UserError, match="line 1: it is longer"):
        read("a" * (3 << 20))
    with pytest.raises(UserError, match="line 41: it is longer"):
        read("a b\n" * 40 + "a" * (3 << 20))
    monkeypatch.setattr(source, "TEXT_FLOOR", 1 << 20)
    with pytest.raises(UserError, match=f"{limits.MAX_UNPACK_RATIO} times its size"):
        read(gzip.compress(b"1 2\n" * (1 << 20)))


def test_merges_and_lone_nodes_are_logged(write, caplog):
    edges = write("edges.txt", "a b 1\na b 2\nb a 4\nb c 0\nc a 1\n")
    with caplog.at_level(logging.INFO):
        graph = load_graph(edges, labels=write("labels.txt", "z x\na y\n"))
    assert (graph.num_nodes, graph.num_edges, arcs_of(graph)["a", "b"]) == (4, 3, 4)
    assert "merged 2 " in caplog.text
    assert "1 node has no edges, such as 'z'" in caplog.text


@pytest.mark.slow
def test_a_file_of_many_blocks_equals_its_rows(write):
    """Mixes small integers, large ones and text, so that each table of the scanner grows."""
    random = np.random.default_rng(0)
    pool = [*range(0, 9000, 3), *range(2**40, 2**40 + 3000), *(f'é"{k},\t' for k in range(9000))]
    rows = [(str(pool[a]), str(pool[b])) for a, b in random.integers(len(pool), size=(90_000, 2))]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    assert len(buffer.getvalue()) > 1.5 * source.BLOCK_BYTES
    graph = load_graph(write("edges.csv", buffer.getvalue()), directed=True)
    ids, sources = list(graph.ids), np.repeat(graph.nodes, graph.outdegree())
    assert {(ids[a], ids[b]) for a, b in zip(sources, graph.neighbors, strict=True)} == set(rows)


any_id = st.one_of(
    st.integers(-(2**70), 2**70).map(str),
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n"), min_size=1, max_size=6),
    st.text(" ,;\t\"'#%{}|01a", min_size=1, max_size=4),
)
any_weight = st.floats(0, 2.0**100, width=32)
with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.slow
@with_files
@given(
    st.dictionaries(st.tuples(any_id, any_id), any_weight, min_size=1, max_size=8),
    st.sampled_from(",;\t |"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_quoted_tables_round_trip(read, edges, separator, newline, encoding):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator=newline, quoting=csv.QUOTE_ALL)
    writer.writerows([("source", "target", "weight"), *((*ends, w) for ends, w in edges.items())])
    assert read(buffer.getvalue().encode(encoding), exact_ids=True) == edges


word = st.one_of(st.integers(-9, 2**65).map(str), st.text("ab07é北_.", min_size=1, max_size=4))


@pytest.mark.slow
@with_files
@given(st.sets(st.tuples(word, word), min_size=1, max_size=8), st.sampled_from(",;\t |"))
def test_bare_tables_round_trip(read, edges, separator):
    text = "".join(f"{a}{separator}{b}\n" for a, b in edges)
    assert set(read(text, header=False, exact_ids=True)) == edges


@pytest.mark.slow
@with_files
@given(st.dictionaries(word, st.sets(word, min_size=1, max_size=4), min_size=1, max_size=6))
def test_adjacency_lists_round_trip(read, lists):
    text = "".join(" ".join([node, *others]) + "\n" for node, others in lists.items())
    assert set(read(text, format="adjlist")) == {(a, b) for a in lists for b in lists[a]}


@pytest.mark.slow
@with_files
@given(
    st.dictionaries(st.tuples(*[st.integers(1, 9).map(str)] * 2), any_weight, min_size=1),
    st.sampled_from(
        ["% asym posweighted\n", "%%MatrixMarket matrix coordinate real general\n9 9 {}\n"]
    ),
)
def test_konect_and_matrix_market_round_trip(read, edges, banner):
    rows = "".join(f"{a} {b} {weight}\n" for (a, b), weight in edges.items())
    assert read(banner.format(len(edges)) + rows) == edges


@pytest.mark.slow
@settings(with_files, max_examples=100)
@given(st.text(' ,;\t"#%{}|01a.-\n\r', max_size=30))
def test_any_text_is_read_or_refused(write, monkeypatch, text):
    monkeypatch.setenv("PGL_DIST_CACHE_GB", "0")
    path = write("any", text)
    for keys in (
        {},
        {"format": "adjlist"},
        *({key: path} for key in ("labels", "features", "nodes")),
    ):
        try:
            graph = load_graph(path if set(keys) <= {"format"} else write("one", "0 1\n"), **keys)
        except UserError as error:
            assert "any" in str(error)
        else:
            assert all(graph.ids)


def test_repeats_that_add_up_to_infinity_are_refused(write):
    with pytest.raises(UserError, match="more than float32 holds"):
        load_graph(write("edges.txt", "a b 3e38\na b 3e38\n"))
