import gzip
import json
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from pgl_dist import load_graph
from pgl_dist.data.datasets.large import arrays
from pgl_dist.errors import UserError
from tests.support import large
from tests.support.large import CLASSES, EDGES, FEATURES, MARKS, NODES, saved, table


@pytest.fixture
def folder(write, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "PIECE_BYTES", 100)  # so that every file takes many pieces

    def make(files):
        for name, content in files.items():
            if content is not None:
                write(f"data/{name}", content)
        return tmp_path / "data"

    return make


def coo(row, col, dtype=np.int64):
    ends = {"row": np.array(row, dtype), "col": np.array(col, dtype)}
    return {"reddit_graph.npz": saved(np.savez, format=b"coo", shape=[NODES, NODES], **ends)}


def csr(indptr, indices):
    return {"adj_full.npz": saved(np.savez, shape=[NODES, NODES], indptr=indptr, indices=indices)}


def class_map(last):
    return {"class_map.json": json.dumps(dict.fromkeys(range(NODES), (0, 1)) | {NODES - 1: last})}


GOOD = {
    "reddit": (large.reddit(), CLASSES),
    "other types": (large.reddit(label=CLASSES * 1.0, feature=FEATURES.astype(">f8")), CLASSES),
    "column order": (large.reddit(feature=np.asfortranarray(FEATURES)), CLASSES),
    "float ids": (large.reddit() | coo(*EDGES.T, np.float32), CLASSES),
    "arxiv": (large.ogb(), CLASSES),
    "products": (large.ogb("sales_ranking"), CLASSES),
    "papers100M": (large.binary_ogb(), CLASSES),
    "yelp": (large.saint(), MARKS),
    "single label": (large.saint(CLASSES), CLASSES),
}


@pytest.mark.parametrize("case", GOOD)
def test_a_folder_gives_its_graph(case, folder):
    files, labels = GOOD[case]
    large.assert_is_the_dataset(load_graph(folder(files)), labels)


def test_arxiv_keeps_its_direction_on_request(folder):
    graph = load_graph(folder(large.ogb()), directed=True)
    assert large.arcs(graph) == sorted(map(tuple, EDGES.tolist()))


def test_ogb_needs_neither_features_nor_labels(folder):
    proteins = large.ogb() | {"raw/node-feat.csv.gz": None, "raw/node-label.csv.gz": table(MARKS)}
    graph = load_graph(path := folder(proteins))
    assert graph.features is None
    np.testing.assert_array_equal(graph.labels.values, MARKS)
    (path / "raw/node-label.csv.gz").unlink()
    links = load_graph(path)
    assert (links.labels, links.split, links.num_edges) == (None, None, graph.num_edges)


def test_products_has_no_direction(folder):
    with pytest.raises(UserError, match="Leave out directed=true"):
        load_graph(folder(large.ogb("sales_ranking")), directed=True)


def test_data_keys_apply_or_are_refused(folder):
    data = folder(large.reddit())
    graph = load_graph(data, normalize_features=True, split=[0.25, 0.25, 0.5])
    np.testing.assert_allclose(np.abs(graph.features).sum(axis=1), 1, rtol=1e-5)
    assert len(graph.split.train) < len(graph.split.test)  # unlike the published split
    with pytest.raises(UserError, match="'weighted' does not apply"):
        load_graph(data, weighted=True)


REDDIT, OGB, SAINT = large.reddit(), large.ogb(), large.saint()
BAD = {
    r"lacks reddit_data\.npz": REDDIT | {"reddit_data.npz": None},
    "are alternatives": REDDIT | {"reddit_self_loop_graph.npz": b""},
    "node id 4294967297": REDDIT | coo([2**32 + 1], [0]),
    r"node id 0\.5": REDDIT | coo([0.5], [0], float),
    "2 sources for 1 targets": REDDIT | coo([0, 1], [0]),
    "not a zip": REDDIT | {"reddit_graph.npz": REDDIT["reddit_graph.npz"][:-30]},
    r"shape \(39, 5\)": large.reddit(feature=FEATURES[1:]),
    "not a finite": large.reddit(feature=FEATURES * 1e300),
    "object values": large.reddit(label=CLASSES.astype(object)),
    "training part": large.reddit(node_types=np.full(NODES, 3)),
    "node id -1": OGB | {"raw/edge.csv.gz": table(EDGES - 1)},
    "source,target": OGB | {"raw/edge.csv.gz": table(EDGES[:, 0])},
    "39 rows, but": OGB | {"raw/node-feat.csv.gz": table(FEATURES[1:])},
    "more than the 3 rows": OGB | {"raw/num-edge-list.csv.gz": table([3])},
    "describes 2 graphs": OGB | {"raw/num-node-list.csv.gz": table([20, 20])},
    "edge.csv.gz.*ended before": OGB | {"raw/edge.csv.gz": OGB["raw/edge.csv.gz"][:-20]},
    "node-label.csv.gz.*'x'": OGB | {"raw/node-label.csv.gz": gzip.compress(b"1\nx\n")},
    "in two parts": OGB | {"split/time/test.csv.gz": OGB["split/time/train.csv.gz"]},
    "ends early": SAINT | {"feats.npy": SAINT["feats.npy"][:-8]},
    "offsets that ascend": SAINT | csr([0, 1, *[0] * (NODES - 1)], [0]),
    "format is csc": SAINT | {"adj_full.npz": saved(sparse.save_npz, large.adjacency().tocsc())},
    "1 keys are not the ids": SAINT | {"class_map.json": '{"0": 1}'},
    "node 39 does not": SAINT | class_map([1]),
    "0s and 1s": SAINT | class_map([2, 0]),
    "role.json.*node id 40": SAINT | {"role.json": '{"tr": [40], "va": [], "te": []}'},
}


@pytest.mark.parametrize("message", BAD)
def test_a_damaged_folder_is_refused(message, folder):
    with pytest.raises(UserError, match=message):
        load_graph(folder(BAD[message]))


def test_wide_numbers_are_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "PIECE_BYTES", 1 << 16)
    np.savez(tmp_path / "ids.npz", row=np.arange(1_000_000))
    tracemalloc.start()
    try:
        ids = arrays.read_array(tmp_path / "ids.npz", "row", arrays.below(1_000_000, "id"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(ids, np.arange(1_000_000))
    assert peak < 1.25 * 4_000_000
