import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgl_dist._native.graph import TableForm
from pgl_dist.data.tables.scan import scan_table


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
