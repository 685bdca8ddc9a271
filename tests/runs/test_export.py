from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.distributed.runtime import import_paddle
from pgl_dist.runs.word2vec import read_word2vec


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


def test_an_id_with_a_space_is_reported_and_leaves_no_file(write):
    run = pgl_dist.train("deepwalk", dataset=write("edges.csv", "New York,a\n"), epoch=1)
    with pytest.raises(UserError, match="New York"):
        run.export("out/vectors.txt")
    assert not list(Path("out").iterdir())


@pytest.mark.older_stack
def test_the_predictor_serves_the_paddle_model(run):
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
