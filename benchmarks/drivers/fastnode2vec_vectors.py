"""Embeds an edge file with fastnode2vec. Its own command has no keys for gensim's settings."""

from pathlib import Path

from fastnode2vec import Graph, Node2Vec

from benchmarks.drivers.vectors import read_keys, write_vectors


def main() -> None:
    keys = read_keys()
    delimiter, output = keys.pop("delimiter"), keys.pop("output")
    epochs, which = keys.pop("epochs"), keys.pop("table", 0)  # an epoch is a walk from each node
    with Path(keys.pop("input")).open() as file:
        edges = (line.rstrip().split(delimiter) for line in file)
        graph = Graph(edges, directed=False, weighted=False, verbose=False)
    model = Node2Vec(graph, **keys)
    model.train(epochs, verbose=False)
    write_vectors(output, model.wv.index_to_key, [model.wv.vectors, model.syn1neg], which)


if __name__ == "__main__":
    main()
