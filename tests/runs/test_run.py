import copy
import tracemalloc

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.storage import vector_file
from tests.support.stored_runs import AWKWARD_IDS, stored_run


@pytest.mark.older_stack
@pytest.mark.parametrize("ids", [AWKWARD_IDS, ["30", "-2", "9007199254740993", "7", "100"]])
def test_vectors_are_found_by_id(ids):
    run = stored_run(ids, np.arange(len(ids))[:, None] * [1, 1])
    assert [run.vector(name)[0] for name in ids] == list(range(len(ids)))
    assert run.vectors(ids[::-1] * 5)[:, 0].tolist() == list(range(len(ids)))[::-1] * 5
    assert run.vector(np.int32(7))[0] == run.vector(7)[0] == ids.index("7")
    assert run.vectors([]).shape == (0, 2)
    assert 7 in run
    assert not any(name in run for name in ("07", " 7", "", "zzz", "龥", 10**30, None))
    assert run.to_pandas().loc[ids[2], 1] == 2


def test_an_unknown_id_is_named():
    run = stored_run(["a", "b"])
    with pytest.raises(UserError, match=r"no node 'c', nor 1 more.*'a', 'b'"):
        run.vectors(["a", "c", "d"])
    with pytest.raises(UserError, match="no node 'c'"):
        run.neighbors("c")
    with pytest.raises(UserError, match=r"vector\('ab'\)"):
        run.vectors("ab")


@pytest.mark.parametrize("top", [1, 7, 500])
def test_neighbors_match_a_plain_search_across_pieces(top, monkeypatch):
    monkeypatch.setattr(vector_file, "_PIECE_BYTES", 300)
    vectors = np.random.default_rng(1).standard_normal((200, 6))
    run = stored_run([f"n{row}" for row in range(200)], vectors)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    for row in (0, 57, 199):
        expected = np.argsort(-unit @ unit[row])[1 : top + 1]
        found = run.neighbors(f"n{row}", top)
        assert [one.id for one in found] == [f"n{other}" for other in expected]
        assert np.allclose([one.similarity for one in found], unit[expected] @ unit[row], atol=1e-6)


def test_neighbors_with_ties_and_zero_vectors():
    run = stored_run("abcde", [[1, 0], [0, 0], [2, 0], [1, 0], [-1, 0]])
    assert run.neighbors("d") == [("a", 1), ("c", 1), ("b", 0), ("e", -1)]
    assert run.neighbors("b", 2) == [("a", 0), ("c", 0)]
    with pytest.raises(UserError, match="at least 1"):
        run.neighbors("a", 0)


def test_neighbors_hold_a_small_part_of_the_table():
    run = stored_run(range(30_000), np.ones((30_000, 256), np.float32))
    assert 5 in run
    tracemalloc.start()
    run.neighbors(5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < run.embeddings.nbytes / 5


def test_a_copy_outlives_the_original():
    run = stored_run("abc")
    expected, twin = run.neighbors("a"), copy.deepcopy(run)
    del run
    assert twin.neighbors("a") == expected


def test_a_trained_run_in_a_notebook(write):
    run = pgl_dist.train("deepwalk", dataset=write("e.csv", "a,b\nb,c\n"), epoch=2, output="<i>")
    assert [r["loss"] for r in run.history if r["kind"] == "epoch"] == run.result["loss"]
    assert "3 nodes" in run._repr_html_()
    assert "&lt;i&gt;" in run._repr_html_()


@pytest.mark.parametrize(
    ("name", "content", "attribute"),
    [
        ("embeddings.npy", b"", "embeddings"),
        ("embeddings.npy", b"not an array", "embeddings"),
        ("nodes.txt", b"a\n", "ids"),
        ("result.json", b"{", "metrics"),
        ("metrics.jsonl", b'{"kind"', "history"),
    ],
)
def test_a_damaged_file_is_named(name, content, attribute):
    run = stored_run("ab")
    (run.path / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        getattr(run, attribute)
