import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgl_dist._native.graph import TableForm
from pgl_dist.data.tabular.text import scan_table
from pgl_dist.devices.host import using_threads


def scan(blocks, roles, mend=lambda *_: None, **changes):
    form = {"separator": ",", "ragged": False, "comment": "", "marked_ids": False, "decimal": "."}
    form |= {"header": [], "longest_id": 99, **changes}
    return scan_table(blocks, TableForm(roles=roles, **form), 1, mend)


def cells_of(scanned):
    return [list(map(str, column.to_pylist())) for column in scanned.columns.ids]


cell = st.one_of(st.integers(0, 2**28).map(str), st.text('01a北,"#', min_size=1, max_size=4))
number = st.floats(width=32, allow_nan=False, allow_infinity=False).filter(lambda x: abs(x) < 3e38)


@given(
    st.lists(st.tuples(cell, number, cell, st.text("a\n\r", max_size=3)), min_size=1),
    st.integers(1, 9),
)
def test_rows_equal_the_csv_modules_wherever_blocks_end(rows, size):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    data = buffer.getvalue().encode()
    scanned = scan([data[at : at + size] for at in range(0, len(data), size)], "ini-")
    sources, values, targets, _ = map(list, zip(*rows, strict=True))
    assert cells_of(scanned) == [sources, targets]
    np.testing.assert_array_equal(scanned.columns.numbers[:, 0], np.array(values, np.float32))


@pytest.mark.parametrize(
    "changes",
    [{"roles": "ix"}, {"roles": "i", "ragged": True}, {"roles": "ii", "longest_id": 2**16}],
)
def test_a_malformed_form_raises(changes):
    with pytest.raises(ValueError, match=r"roles|longest_id"):
        scan([b"a,b\n"], **changes)


def test_a_mended_row_is_checked_again():
    with pytest.raises(ValueError, match="does not fit"):
        scan([b"a\n"], "ii", lambda *_: [])


plain = st.integers(0, 10**9).map(str) | st.integers(0, 99).map(str)
odd = st.sampled_from(["007", "-1", "", " 5", "5 ", "x", "1.0", "#", "é", '"3\n4,5,6\n"', "9" * 11])
weight = st.sampled_from(["1", "0.25", "1e-3", "-2", "3x", ""])


@pytest.mark.slow
@pytest.mark.parametrize("separator", [",", "\t", " "])
@given(
    st.lists(st.tuples(plain | plain | odd, plain, weight | plain, plain | odd), max_size=6),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["iiw-", "-ii-", "i--i"]),
)
def test_rows_that_are_read_on_all_threads_equal_those_read_singly(separator, rows, end, roles):
    """A block of a few bytes has no run of plain rows, and a long one has several."""
    lines = [separator.join(row) + end for row in rows]
    filler = [f"{k}{separator}{k * 7919}{separator}2{separator}1{end}" for k in range(1, 40)]
    data = "".join(line + "".join(filler[k : k + 20]) for k, line in enumerate(["", *lines]))
    data, results = data.encode() * (1 + 70_000 // len(data) * (len(rows) == 2)), []
    for size in (7, len(data)):
        mended = []
        blocks = [data[at : at + size] for at in range(0, len(data), size)]
        keys = {"separator": separator, "comment": "#"}
        scanned = scan(blocks, roles, lambda *row, seen=mended: seen.append(row), **keys)
        results.append((cells_of(scanned), scanned.columns.numbers.tolist(), mended))
    assert results[0] == results[1] and len(results[0][0][0]) >= 20


def test_a_quoted_cell_of_many_plain_lines_stays_one_cell():
    note = "1,2,3\n" * 20_000
    scanned = scan([f'5,6,"\n{note}"\n7,8,9\n9,10,11\n'.encode()], "ii-")
    assert cells_of(scanned) == [["5", "7", "9"], ["6", "8", "10"]]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_pairs_of_integers_of_every_length_stay_as_typed(end):
    random = np.random.default_rng(0)
    rows = random.integers(10 ** random.integers(1, 9, size=(20_000, 2))).astype(str)
    others = ["007", "00", "-1", "134217727", "134217728", "9" * 19, "1a", "/", ":"]
    rows.flat[random.integers(rows.size, size=900)] = others * 100
    data = "".join(",".join(row) + end for row in rows).encode()
    assert cells_of(scan([data], "ii")) == rows.T.tolist()


@pytest.mark.parametrize("prefix", ["", "user "])
@pytest.mark.parametrize(("threads", "size"), [(1, 10**7), (5, 10**7), (3, 100_003)])
def test_rows_and_mended_lines_come_in_the_files_order(prefix, threads, size):
    """Threads also start inside the quoted notes, whose lines look like short rows."""
    rows, short_lines, lines, line = [], [], [], 1
    for k in range(30_000):
        row = [f"{prefix}{k * 7919 % 5003}", f"{prefix}{k}"]
        if k % 997 == 0:
            text = ",".join(row)
            short_lines.append(line)
        elif k % 4001 == 0:
            text = ",".join([*row, '"' + "8,9\n" * 12_000 + '"'])
        else:
            text = ",".join([*row, "x"])
        text += "\n# a comment\n\n" if k % 500 == 0 else "\n"
        rows.append(row)
        lines.append(text)
        line += text.count("\n")
    data, mended = "".join(lines).encode(), []

    def mend(number, _, cells):
        mended.append(number)
        return [*cells, ""]

    with using_threads(threads):
        blocks = [data[at : at + size] for at in range(0, len(data), size)]
        scanned = scan(blocks, "ii-", mend, comment="#")
    assert list(map(list, zip(*cells_of(scanned), strict=True))) == rows
    assert mended == short_lines and scanned.comments == 60


@pytest.mark.parametrize("separator", [",", "\t", " ", "::"])
def test_cells_of_every_length_end_at_their_separator(separator):
    rows = [["a" * k + "\x01:é", "b" * (41 - k)] for k in range(41)]
    data = "".join(separator.join(row) + "\r\n" for row in rows).encode()
    columns = cells_of(scan([data], "ii", separator=separator))
    assert columns == [list(column) for column in zip(*rows, strict=True)]
