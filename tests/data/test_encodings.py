import pytest

from pgl_dist import UserError, load_graph
from pgl_dist.data.tabular import source
from pgl_dist.data.tabular.source import BLOCK_BYTES, read_text

WESTERN = "José,Muñoz\nSøren,Åsa\nO\u2019Neil,Straße\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_is_the_same_in_every_encoding(write, encoding):
    assert read_text(write("edges", WESTERN.encode(encoding))) == WESTERN


@pytest.mark.parametrize("text", ['é"1,\t,é"2\n' * 50, "™;½\n", "😀 β→δ\n", "\x1a\x01,\x7f\x85\n"])
def test_utf8_that_is_no_prose_stays_utf8(write, text):
    assert read_text(write("edges", text)) == text


@pytest.mark.parametrize("shift", range(3))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_block_may_end_inside_a_character(write, shift, encoding):
    text = "a" * shift + "😀,北京\n" * (BLOCK_BYTES // 10)
    assert read_text(write("edges", text.encode(encoding))) == text


def test_the_first_accent_may_be_cut_in_two(write):
    text = "a,b\n" * (BLOCK_BYTES // 4 - 1) + "Jos" + "é,b\n"
    assert read_text(write("edges", text)) == text


def test_the_first_accent_may_come_late(write):
    text = "a,b\n" * BLOCK_BYTES + WESTERN
    assert read_text(write("edges", text.encode("cp1252"))) == text


def test_a_stray_zero_does_not_make_utf16(write):
    with pytest.raises(UserError, match="NUL"):
        read_text(write("edges", "alice,bob\n" * 9 + "c\0d,e\n"))


def test_each_file_has_its_own_encoding(write):
    towns = ["Łódź", "Białystok", "Częstochowa", "Świnoujście", "Żagań"]
    edges = write("edges", "".join(f"{town},Kraków\n" for town in towns).encode("cp1250"))
    labels = write("labels", "".join(f"{town},{len(town) % 2}\n" for town in towns))
    assert sorted(load_graph(edges, labels=labels).ids) == sorted([*towns, "Kraków"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("source,target,weight\nМосква,London,2\nParis,Rome,1\n", "cp1251"),  # noqa: RUF001
        ("source,target,weight\n张三,alice,2\nbob,carol,1\n", "gb18030"),
        ("東京,さいたま\n", "shift_jis"),
        ("서울특별시,Paris\n", "cp949"),
        ("Αθήνα,Paris\n", "cp1253"),
    ],
)
def test_a_little_of_another_script_is_recognised(write, text, encoding):
    path = write("edges", text.encode(encoding))
    assert read_text(path) == text


def test_parts_whose_code_pages_are_guessed_differently_are_refused(write, monkeypatch):
    write("out/part-0.csv", "source,target\nÅsa,Søren\n".encode("cp1252"))
    write("out/part-1.csv", "source,target\nÅsa,Bob\n".encode("cp1252"))
    monkeypatch.setattr(
        source, "encoding_of", lambda data: "cp1250" if b"Bob" in data else "cp1252"
    )
    with pytest.raises(UserError, match="same bytes in two encodings"):
        load_graph("out")
    assert list(load_graph("out", encoding="cp1252").ids) == ["Bob", "Søren", "Åsa"]


def test_the_key_overrides_the_detector(write):
    path = write("edges", "17\t½\t1\n".encode("cp1252"))
    assert read_text(path, "cp1252") == "17\t½\t1\n"
    with pytest.raises(UserError, match="line 1: it is not utf-8"):
        read_text(path, "utf-8")


def test_utf16_with_a_mark_needs_no_ascii(write):
    assert read_text(write("nodes", "北京".encode("utf-16"))) == "北京"
