import csv
import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgl_dist import UserError
from pgl_dist.storage.table_writer import write_table


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))


@pytest.mark.older_stack
def test_formulas_stay_text_and_are_reported(caplog):
    ids = ["=1+1", "+a", "-2+3", "@x", " =1", "'=1+1", "-5", "007", "o'x"]
    write_table(Path("t.csv"), [{"id": ids, "=score": np.full(9, -1.5, np.float32)}])
    header, *rows = read(Path("t.csv"))
    assert header == ["id", "'=score"]
    assert rows == [[f"'{name}" if i < 6 else name, "-1.5"] for i, name in enumerate(ids)]
    assert "7 cell(s)" in caplog.text


@given(
    st.lists(st.text("a北 ,;\t\"'=-@5\r\n", max_size=4), min_size=1, max_size=6),
    st.sampled_from([".csv", ".tsv"]),
    st.booleans(),
)
def test_any_text_can_be_read_back(ids, suffix, raw_ids):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"t{suffix}")
        write_table(path, [{"id": ids[:2]}, {"id": ids[2:]}], raw_ids=raw_ids)
        cells = [row[0] for row in read(path)[1:]]
    assert ids == (cells if raw_ids else [re.sub(r"^'(?='*\s*[-=+@])", "", c) for c in cells])


def test_parquet_keeps_every_id_as_it_is():
    write_table(Path("t.parquet"), [{"id": ["=1+1"], "n": [1]}, {"id": ["007"], "n": [2]}])
    assert pq.read_table("t.parquet").to_pydict() == {"id": ["=1+1", "007"], "n": [1, 2]}


def test_a_failure_leaves_no_file_and_replaces_none(write):
    def pieces():
        yield {"id": ["a"]}
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(Path("t.csv"), pieces())
    assert not list(Path().iterdir())
    with pytest.raises(UserError, match="exists"):
        write_table(write("t.csv", "mine"), pieces())
    with pytest.raises(UserError, match=r"\.parquet"):
        write_table(Path("t.xlsx"), pieces())
    assert Path("t.csv").read_text() == "mine"
