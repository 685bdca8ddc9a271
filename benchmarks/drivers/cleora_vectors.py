"""Embeds an edge file with Cleora, whose reader needs a space between the ends of an edge."""

import pycleora

from benchmarks.drivers.vectors import read_keys, write_vectors


def main() -> None:
    keys = read_keys()
    source, output, workers = keys.pop("input"), keys.pop("output"), keys.pop("workers")
    if keys.pop("delimiter") != " ":
        raise SystemExit("Error: Cleora needs an edge file that is separated by spaces.")
    graph = pycleora.SparseMatrix.from_files(
        [source], "complex::reflexive::node", num_workers=workers
    )
    write_vectors(output, graph.entity_ids, [pycleora.embed(graph, num_workers=workers, **keys)], 0)


if __name__ == "__main__":
    main()
