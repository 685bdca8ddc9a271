"""Embeds an edge file with a model of ensmallen, the engine of GRAPE.

GRAPE's embiggen would only pass these keys on, and add the time of its imports. The skip-gram's
keys differ from word2vec's: negatives are drawn for each centre, not for each pair, the window does
not shrink, and the rate is multiplied by its decay after each epoch.
"""

import ensmallen

from benchmarks.drivers.vectors import read_keys, write_vectors


def main() -> None:
    keys = read_keys()
    del keys["workers"]  # it reads RAYON_NUM_THREADS
    graph = ensmallen.Graph.from_csv(
        edge_path=keys.pop("input"),
        edge_list_separator=keys.pop("delimiter"),
        edge_list_header=False,
        sources_column_number=0,
        destinations_column_number=1,
        directed=False,
        verbose=False,
    )
    graph.enable(vector_sources=True)  # more memory, for faster draws of edges
    output, which, model = keys.pop("output"), keys.pop("table", 0), keys.pop("model")
    tables = getattr(ensmallen.models, model)(verbose=False, **keys).fit_transform(graph)
    tables = tables if isinstance(tables, list) else [tables]
    write_vectors(output, graph.get_node_names(), tables, which)


if __name__ == "__main__":
    main()
