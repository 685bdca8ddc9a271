from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import pgl_dist
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
from tests.support.logs import csv_text, taste_log


def test_the_walks_are_those_that_training_takes(monkeypatch):
    graph, taken, tiles = pgl_dist.generate_graph(nodes=100), [], DeepWalkSampler.tiles

    def watch(sampler, walks, *rest):
        taken.extend(walks)
        return tiles(sampler, walks, *rest)

    monkeypatch.setattr(DeepWalkSampler, "tiles", watch)
    keys = {"epoch": 2, "walk_len": 8, "p": 0.5, "q": 4, "seed": 3}
    pgl_dist.train("node2vec", graph, embed_size=8, eval_every=0, threads=1, **keys)
    lines = pgl_dist.walks(graph, "walks.txt", threads=3, **keys).read_text().splitlines()
    assert [line.split() for line in lines] == [list(graph.ids.take(w[w >= 0])) for w in taken]


def test_ids_stay_as_typed_and_a_walk_ends_at_a_sink(cli, write):
    write("edges.csv", 'source,target\n007,"New York, NY"\n"New York, NY",=1+1\n')
    words = ("walks", "edges.csv", "directed=true", "epoch=1", "--output")
    assert "white space" in cli(*words, "walks.txt")[2] and not Path("walks.txt").exists()
    cli(*words, "walks.csv")
    assert '007,"New York, NY",\'=1+1' in Path("walks.csv").read_text().splitlines()
    cli(*words, "walks.parquet")
    walks = sorted(pq.read_table("walks.parquet")["walk"].to_pylist(), key=len)
    assert walks == [["007", "New York, NY", "=1+1"][start:] for start in (2, 1, 0)]


def test_a_metapath_gives_the_types():
    edges = taste_log(10, 20, 3)
    keys = {"node_types": ["user", "item"], "metapaths": "user-item-user", "walk_len": 5}
    walks = np.loadtxt(pgl_dist.walks(edges, "walks.txt", epoch=2, **keys), str)
    known = {(f"user:{user}", f"item:{item}") for user, item in edges}
    assert walks.shape == (20, 5) and all(walk[0].startswith("user:") for walk in walks)
    assert all({(a, b), (b, a)} & known for walk in walks for a, b in pairwise(walk))


@pytest.mark.parametrize("word", ["embed_size=8", "model=line", "epoch=0", "output=x"])
def test_keys_that_would_do_nothing_are_refused(cli, write, word):
    edges = write("log.csv", csv_text([(1, 2)]))
    code, _, errors = cli("walks", edges, word, "--output", "walks.txt")
    assert code == 2 and word.partition("=")[0] in errors
