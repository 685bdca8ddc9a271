import pytest

from pgl_dist import UserError, load_graph
from pgl_dist.data.tabular.source import BLOCK_BYTES, read_text

WESTERN = "José,Muñoz\nSøren,Åsa\nO\u2019Neil,Straße\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_is_the_same_in_every_encoding(write, caplog, encoding):
    assert read_text(write("edges", WESTERN.encode(encoding))) == WESTERN
    assert ("encoding=" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("text", ['é"1,\t,é"2\n' * 50, "™;½\n", "😀 β→δ\n", "\x1a\x01,\x7f\x85\n"])
def test_utf8_that_is_no_prose_stays_utf8(write, text):
    assert read_text(write("edges", text)) == text


@pytest.mark.parametrize("shift", range(3))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_block_may_end_inside_a_character(write, shift, encoding):
    text = "a" * shift + "😀,北京\n" * (BLOCK_BYTES // 10)
    assert read_text(write("edges", text.encode(encoding))) == text


def test_the_first_accent_may_come_late(write):
    text = "a,b\n" * BLOCK_BYTES + WESTERN
    assert read_text(write("edges", text.encode("cp1252"))) == text


def test_a_stray_zero_does_not_make_utf16(write):
    with pytest.raises(UserError, match="NUL"):
        read_text(write("edges", "alice,bob\n" * 9 + "c\0d,e\n"))


def test_a_byte_order_mark_comes_before_the_key(write):
    edges = write("edges", "北京,上海\n".encode("gb18030"))
    labels = write("labels", "北京,北\n上海,南\n".encode("utf-8-sig"))
    assert load_graph(edges, labels=labels, encoding="gb18030").labels.classes == ("北", "南")
    with pytest.raises(UserError, match="encoding="):
        load_graph(edges)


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
def test_a_little_of_another_script_is_not_taken_for_windows_1252(write, text, encoding):
    path = write("edges", text.encode(encoding))
    with pytest.raises(UserError, match="encoding="):
        read_text(path)
    assert read_text(path, encoding) == text


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize(
    "line",
    [
        *("O\u2019Neil,carol", "Müller,17", "Zoë,Éloïse", "Väinö,Íñigo", "Jérôme,AÇÃO"),
        *("17\t½\t1", "5µm,£m", "«\xa0café\xa0»,thé", "Eþíópía,Güilá"),
    ],
)
def test_windows_1252_is_read_however_little_it_says(write, line, repeats):
    text = f"{line}\n" * repeats
    assert read_text(write("edges", text.encode("cp1252"))) == text


def test_utf8_with_a_stray_byte_is_refused_with_its_line(write, caplog):
    with pytest.raises(UserError, match="line 4: it is not UTF-8"):
        read_text(write("edges", WESTERN.encode() + "Zoë,bob\n".encode("cp1252")))
    assert not caplog.text


def test_utf16_with_a_mark_needs_no_ascii(write):
    assert read_text(write("nodes", "北京".encode("utf-16"))) == "北京"
