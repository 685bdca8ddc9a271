"""Sets up the peers, and prints every table of speed. Run it on an idle machine."""

import argparse
import subprocess
import sys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gnn-graph", help="For the GNN jobs. Default: a generated graph.")
    parser.add_argument("--large-graph", help="Adds the job of benchmarks.large_tables.")
    parser.add_argument("--chart", help="Draw the first table's time against quality here.")
    options = parser.parse_args()
    gnn_graph = [options.gnn_graph] if options.gnn_graph else []
    chart = ["--chart", options.chart] if options.chart else []
    jobs = [
        ["fastest", *chart],
        ["smoothing"],
        ["deepwalk", "deepwalk", "deepwalk engine=program"],
        ["node2vec"],
        *([["large_tables", options.large_graph]] if options.large_graph else []),
        ["scaling"],
        ["sampled_gnn", *gnn_graph],
        ["sampled_accuracy"],
        ["full_graph", *gnn_graph],
    ]
    for name, *arguments in jobs:
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


if __name__ == "__main__":
    main()
