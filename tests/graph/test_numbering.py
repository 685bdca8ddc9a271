"""The kernels that number and sort ids, against Python's dict and sort."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgl_dist._native.graph import IdPool, gather, sort_texts
from pgl_dist.data.id_columns import IdColumns
from pgl_dist.devices.host import using_threads
from pgl_dist.graph.arrow import from_texts, from_utf8, to_utf8
from pgl_dist.graph.ids import number_nodes


def assert_sorted_as_python_does(texts, threads):
    offsets, data, ranks = sort_texts(*to_utf8(from_texts(texts)), threads)
    distinct = from_utf8(offsets, data).to_pylist()
    assert distinct == sorted(set(texts), key=str.encode)
    assert [distinct[rank] for rank in ranks] == texts


@given(st.lists(st.tuples(st.integers(0, 15), st.text("\0ab北", max_size=3))))
def test_texts_sort_by_their_bytes_however_long_their_common_start(parts):
    assert_sorted_as_python_does(["a" * length + end for length, end in parts], 1)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_texts_sort_alike_on_any_threads(threads):
    numbers = np.random.default_rng(0).integers(40_000, size=70_000)
    texts = [("", "é", "shop/items/")[k % 3] + str(k) for k in numbers]
    assert_sorted_as_python_does(texts + ["same"] * 30_000, threads)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_dictionary_has_ascending_integers_and_then_texts_by_first_use(threads):
    # So many texts make the table grow, and some of them share a hash.
    numbers = np.random.default_rng(0).integers(400_000, size=400_000).tolist()
    cells = [f"n{k}" if k % 5 else str(k * 400) for k in numbers]
    cells[7::100_000] = ["x" * 70_000, "", "x" * 70_001, "x" * 70_000]
    with using_threads(threads):
        columns = IdColumns(1)
        for part in (cells[:100], cells[100:300_000], cells[300_000:]):
            columns.append([from_texts(part)])
        (column,) = columns.finish()
    distinct = dict.fromkeys(cells)
    small = {cell for cell in distinct if cell.isdigit() and int(cell) < 2**27}
    expected = sorted(small, key=int) + [cell for cell in distinct if cell not in small]
    assert column.dictionary.to_pylist() == expected
    assert column.dictionary_decode().equals(from_texts(cells))


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("step", [1, 37])
def test_integers_are_ranked_as_numpy_does(threads, step):
    ends = np.random.default_rng(0).integers(9000, size=(2, 140_000)) * step
    with using_threads(threads):
        columns = IdColumns(2)
        columns.append([pa.array(end) for end in ends])
        ids, rows = number_nodes(columns.finish())
    distinct, ranks = np.unique(ends, return_inverse=True)
    np.testing.assert_array_equal(ids.values, distinct)
    np.testing.assert_array_equal(rows, ranks.reshape(2, -1))


def test_codes_that_were_taken_stay_as_they_are():
    pool, taken = IdPool(1), []
    for integers in ([1, 2], [3, 4]):
        pool.add_integers(np.array(integers), 1)
        taken += pool.take()
    assert [codes.tolist() for codes in taken] == [[1, 2], [3, 4]]


def test_kernels_refuse_malformed_arrays():
    pool = IdPool(1)
    pool.finish()
    for code in (1000, -1):
        codes = np.array([code], np.int32)
        with pytest.raises(ValueError, match="this pool"):
            pool.rank(codes, codes, 1)
        with pytest.raises(IndexError):
            gather(codes, codes, 1)
    with pytest.raises(ValueError, match="offsets"):
        sort_texts(np.array([0, 3]), np.zeros(2, np.uint8), 1)
