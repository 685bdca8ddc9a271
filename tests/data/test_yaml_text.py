import pytest

from pgl_dist import UserError
from pgl_dist.config.yaml_text import MAX_BYTES, parse_yaml, read_mapping

ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "x" * MAX_BYTES, "256 KiB"),
        ("a: " + "[" * 100_000, "nested more than 20"),
        ("- " * 5000 + "1", "nested more than 20"),
        (ALIASES, "20,000 values"),
        ("a: &a [*a]", "20,000 values"),
        ("a:\n\tb: 1", "line 2.*tab"),
        ('a: "C:\\data"', "single quotes"),
    ],
    ids=lambda value: value[:12],
)
def test_refusals_name_the_limit_or_the_cause(write, text, message):
    with pytest.raises(UserError, match=message):
        read_mapping(write("config.yaml", text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_files_as_editors_save_them(write, encoding):
    text = "a:\t1\t# one\r\nb:\u00a0北京 \t\r\n\t\r\nc: &c [1]\r\nd: *c"
    values = read_mapping(write("config.yaml", text.encode(encoding)))
    assert values == {"a": 1, "b": "北京", "c": [1], "d": [1]}


def test_a_value_on_the_command_line_has_the_same_limits():
    with pytest.raises(UserError, match="nested"):
        parse_yaml("[" * 50 + "]" * 50, "fan_out")
