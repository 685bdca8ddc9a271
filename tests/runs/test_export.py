import csv
import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.runs.exports import WRITERS
from pgl_dist.runs.word2vec import read_word2vec
from pgl_dist.storage import vector_file
from pgl_dist.storage.tensor_file import write_tensor
from tests.support.stored_runs import AWKWARD_IDS, stored_run


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(vector_file, "_PIECE_BYTES", 64)


@pytest.fixture
def run(write):
    edges = write("edges.csv", "alice,007\n7,北京\nNA,null\n1e5,alice\n")
    return pgl_dist.train("deepwalk", dataset=edges, epoch=2, embed_size=8)


def test_gensim_loads_the_word2vec_file(run):
    from gensim.models import KeyedVectors

    loaded = KeyedVectors.load_word2vec_format(run.export("vectors.txt"))
    assert loaded.index_to_key == list(run.ids)
    assert set(run.ids) == {"alice", "007", "7", "北京", "NA", "null", "1e5"}
    assert np.array_equal(loaded.vectors, run.embeddings)
    assert np.array_equal(read_word2vec(Path("vectors.txt"))[1], run.embeddings)
    with pytest.raises(UserError, match="exists"):
        run.export("vectors.txt")


@pytest.mark.older_stack
def test_the_predictor_serves_the_paddle_model():
    run = stored_run(AWKWARD_IDS)
    inference = import_paddle().inference
    folder = run.export("served", "paddle")
    [program] = [path for path in folder.iterdir() if path.suffix in (".json", ".pdmodel")]
    config = inference.Config(str(program), str(folder / "model.pdiparams"))
    predictor = inference.create_predictor(config)
    predictor.get_input_handle("rows").copy_from_cpu(np.array([4, 0, 4]))
    predictor.run()
    served = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    assert np.array_equal(served, run.embeddings[[4, 0, 4]])
    assert (folder / "nodes.txt").read_bytes() == (run.path / "nodes.txt").read_bytes()


def lines(path):
    return path.read_bytes().decode().split("\n")[:-1]


def read_tsv(path):
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    assert header[:2] == ["id", "v0"]
    return [row[0] for row in rows], [row[1:] for row in rows]


def read_npz(path):
    with np.load(path, allow_pickle=False) as arrays:
        return arrays["ids"].tolist(), arrays["embeddings"]


VECTOR_FORMATS = [name for name in WRITERS if name != "inference"]  # which holds a model
READERS = {
    "word2vec": read_word2vec,
    "tsv": read_tsv,
    "parquet": lambda path: pq.read_table(path, columns=["id", "vector"]).to_pydict().values(),
    "npz": read_npz,
    "projector": lambda path: (lines(path / "metadata.tsv"), np.loadtxt(path / "vectors.tsv")),
    "paddle": lambda path: (
        lines(path / "nodes.txt"),
        import_paddle().load(str(path / "model.pdiparams"), return_numpy=True),
    ),
}


@pytest.mark.older_stack
@pytest.mark.parametrize("format", VECTOR_FORMATS)
@pytest.mark.parametrize("ids", [AWKWARD_IDS, ["3000000000", "9007199254740993"]])
def test_ids_and_vectors_come_back_exactly(format, ids, cli):
    ids = ids if format == "word2vec" or ids[0].isdigit() else [*ids, "New York"]
    random = np.random.default_rng(0)
    scales = 10.0 ** random.integers(-40, 30, (len(ids), 5))
    run = stored_run(ids, random.standard_normal((len(ids), 5)) * scales)
    assert cli("export", run.path, "--format", format, "--output", "new/out")[0] == 0
    read_ids, vectors = READERS[format](Path("new/out"))
    assert list(read_ids) == ids
    assert np.array_equal(np.array(vectors, np.float32), run.embeddings)


@pytest.mark.parametrize(
    ("format", "name"),
    [
        ("word2vec", "New York"),
        ("word2vec", "a\u00a0b"),
        ("word2vec", "trailing "),
        ("projector", "a\tb"),
        ("projector", " "),
        ("npz", "a\0"),
    ],
)
def test_an_id_that_a_format_cannot_hold_is_reported(format, name):
    run = stored_run([*"abcdefgh", name])
    with pytest.raises(UserError, match="1 of the ids") as refusal:
        run.export("out/vectors", format)
    assert repr(name) in str(refusal.value)
    assert not list(Path("out").iterdir())
    assert pq.read_table(run.export("all.parquet"))["id"][-1].as_py() == name


def test_tsv_keeps_a_formula_as_text(cli):
    run = stored_run(["=1+1", "a\tb"])
    code, _, errors = cli("export", run.path, "--output", "safe.tsv")
    assert (code, read_tsv(Path("safe.tsv"))[0]) == (0, ["'=1+1", "a\tb"])
    assert "'=1+1'" in errors
    assert cli("export", run.path, "--output", "raw.tsv", "--raw-ids")[2] == ""
    assert read_tsv(Path("raw.tsv"))[0] == ["=1+1", "a\tb"]
    assert "tsv and projector only" in cli("export", run.path, "--output", "x.npz", "--raw-ids")[2]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([1, -1, 0], ["y", "", "x"]), ([[True, True], [False] * 2, [False, True]], ["x, y", "", "y"])],
)
def test_the_projector_gets_the_labels(labels, expected):
    folder = stored_run("abc", labels=labels, classes=["x", "y"]).export("out", "projector")
    rows = [line.split("\t") for line in lines(folder / "metadata.tsv")]
    assert rows == [["id", "label"], *map(list, zip("abc", expected, strict=True))]
    with pytest.raises(UserError, match="cannot hold the label"):
        stored_run("abc", labels=labels, classes=["x", "y\tz"]).export("other", "projector")


def test_a_gnn_run_exports_its_persistables():
    run = stored_run("abc", config={"model": "gcn", "trainer": "sampled"})
    write_tensor(run.path / "model" / "layers.0.weight", np.eye(3, dtype=np.float32))
    folder = run.export("out", "paddle")
    weight = import_paddle().load(str(folder / "persistables/layers.0.weight"), return_numpy=True)
    assert np.array_equal(weight, np.eye(3))
    assert "gcn" in (folder / "config.yaml").read_text()


@pytest.mark.parametrize("format", VECTOR_FORMATS)
def test_a_full_disk_leaves_nothing(format, monkeypatch):
    run, read = stored_run(range(20)), vector_file.VectorFile.read

    def read_until_full(self, rows):
        if rows.stop == 20:
            raise OSError(errno.ENOSPC, "No space left on device")
        return read(self, rows)

    monkeypatch.setattr(vector_file.VectorFile, "read", read_until_full)
    with pytest.raises(UserError, match="out/vectors cannot be written: No space"):
        run.export("out/vectors", format)
    assert not list(Path("out").iterdir())


def test_an_unknown_format_gets_a_suggestion(cli):
    code, _, errors = cli("export", stored_run("ab").path, "--format", "parqet", "--output", "x")
    assert code == 2
    assert "Did you mean 'parquet'" in errors
    assert "gives no format" in cli("export", "run-0", "--output", "x.csv")[2]


PEAKS = """
import json, sys
import numpy as np
import pgl_dist
from pgl_dist.devices.host import peak_rss_mb
from pgl_dist.runs import exports
from pgl_dist.storage import vector_file

vector_file._PIECE_BYTES, exports._ROW_GROUP_BYTES = 1 << 16, 1 << 18
peaks = []
for number, path in enumerate(sys.argv[1:]):
    for format in (name for name in exports.WRITERS if name != "inference"):
        pgl_dist.load_run(path).export(f"{format}-{number}", format)
    peaks.append(peak_rss_mb())
whole = np.load(f"{path}/embeddings.npy")
print(json.dumps([*peaks, peak_rss_mb()]))
"""
# Left alone, Arrow's allocator and glibc's keep freed memory for as long as timing has it.
STEADY_MEMORY = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": "131072",
    "MALLOC_ARENA_MAX": "1",
}


@pytest.mark.slow
def test_memory_does_not_follow_the_table():
    small, large = (stored_run(range(n), np.zeros((n, 256), np.float32)) for n in (1000, 25_000))
    command = [sys.executable, "-c", PEAKS, small.path, large.path]
    output = subprocess.check_output(command, env=os.environ | STEADY_MEMORY, text=True)
    before, after, with_a_copy = json.loads(output.splitlines()[-1])
    growth = (large.embeddings.nbytes - small.embeddings.nbytes) / 2**20
    assert after - before < 0.3 * growth
    assert with_a_copy - before > 0.6 * growth, "this measure would miss a whole copy"
