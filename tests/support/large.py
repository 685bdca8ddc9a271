"""Small datasets in the layouts of the large benchmarks, as {file name: bytes}."""

import gzip
import io
import json
import zipfile

import numpy as np
from scipy import sparse

NODES = 40  # the last has no edges
_random = np.random.default_rng(0)
EDGES = _random.permutation(np.unique(_random.integers(0, NODES - 1, (150, 2)), axis=0))
FEATURES = _random.normal(size=(NODES, 5))
CLASSES = _random.permutation(NODES) % 12
MARKS = _random.random((NODES, 4)) < 0.5
PARTS = np.split(_random.permutation(NODES), [20, 28])


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def table(values, form="%d"):
    return gzip.compress(saved(np.savetxt, values, fmt=form, delimiter=","))


def zipped(files, folder=""):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(folder + name if folder else name, content)
    return file.getvalue()


def adjacency():
    ends = np.concatenate([EDGES, EDGES[:, ::-1]]).T
    return sparse.coo_matrix((np.ones(ends.shape[1]), tuple(ends)), (NODES, NODES))


def reddit(**changed):
    types = np.zeros(NODES, int)
    for number, rows in enumerate(PARTS, 1):
        types[rows] = number
    data = {"feature": FEATURES, "label": CLASSES, "node_types": types} | changed
    return {
        "reddit_graph.npz": saved(sparse.save_npz, adjacency()),
        "reddit_data.npz": saved(np.savez, node_ids=np.arange(NODES), **data),
    }


def ogb(split="time"):
    parts = zip(("train", "valid", "test"), PARTS, strict=True)
    return {
        "RELEASE_v1.txt": b"v1",
        "raw/edge.csv.gz": table(EDGES),
        "raw/num-node-list.csv.gz": table([NODES]),
        "raw/num-edge-list.csv.gz": table([len(EDGES)]),
        "raw/node-feat.csv.gz": table(FEATURES, "%.17g"),
        "raw/node-label.csv.gz": table(CLASSES),
    } | {f"split/{split}/{name}.csv.gz": table(rows) for name, rows in parts}


def binary_ogb():
    data = {"edge_index": EDGES.T, "num_nodes_list": [NODES], "node_feat": FEATURES}
    return {name: content for name, content in ogb().items() if not name.startswith("raw/")} | {
        "raw/data.npz": saved(np.savez_compressed, **data),
        "raw/node-label.npz": saved(np.savez, node_label=CLASSES[:, None] * 1.0),
    }


def saint(labels=MARKS):
    classes = {str(node): labels[node].astype(int).tolist() for node in reversed(range(NODES))}
    roles = {name: rows.tolist() for name, rows in zip(("tr", "va", "te"), PARTS, strict=True)}
    return {
        "adj_full.npz": saved(sparse.save_npz, adjacency().tocsr()),
        "feats.npy": saved(np.save, FEATURES),
        "class_map.json": json.dumps(classes).encode(),
        "role.json": json.dumps(roles).encode(),
    }


def arcs(graph):
    sources = np.repeat(graph.nodes, graph.outdegree())
    return list(zip(sources.tolist(), graph.neighbors.tolist(), strict=True))


def assert_is_the_dataset(graph, labels=CLASSES):
    assert [str(graph.ids[row]) for row in graph.nodes] == [str(node) for node in range(NODES)]
    assert arcs(graph) == sorted({(a, b) for a, b in [*EDGES.tolist(), *EDGES[:, ::-1].tolist()]})
    assert not graph.directed
    assert not graph.weighted
    assert graph.features.dtype == np.float32
    np.testing.assert_array_equal(graph.features, FEATURES.astype(np.float32))
    np.testing.assert_array_equal(graph.labels.values, labels)
    for found, rows in zip(vars(graph.split).values(), PARTS, strict=True):
        assert found.tolist() == sorted(rows)
