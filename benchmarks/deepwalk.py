"""DeepWalk on BlogCatalog beside its peers: whole processes, on the same cores."""

import argparse

from benchmarks.embedders import WALKING_PEERS, checked_job
from benchmarks.embedding_table import compare
from pgl_dist.data.datasets.named import NAMED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "jobs", nargs="*", default=["deepwalk"], help="Ours: each a recipe and keys, in quotes."
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        type=checked_job,
        default=WALKING_PEERS,
        help="Each a name and any of the peer's keys, in quotes. Default: %(default)s.",
    )
    options = parser.parse_args()
    title = f"BlogCatalog on {options.threads} threads"
    compare(title, NAMED["blogcatalog"](), options.peers, options.jobs, options.threads)


if __name__ == "__main__":
    main()
