"""Shows that a rank of a full-graph job holds only its share. The default features take 2 GB."""

import argparse
import tempfile

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=512)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("keys", nargs="*", help="more keys for the recipe sage_full")
    options = parser.parse_args()
    dataset = (
        f"generated:nodes={options.nodes},edges={4 * options.nodes},features={options.features}"
    )
    keys = [
        "sage_full",
        f"dataset={dataset}",
        "normalize_features=false",
        "epoch=2",
        "sampling_rate=0.1",
        "device=cpu",
        *options.keys,
    ]
    peaks = {}
    with tempfile.TemporaryDirectory() as folder:
        cache = {"PGL_DIST_DATA": f"{folder}/cache"}
        measure([*PGL_DIST, "info", dataset], cache)  # so that no rank's peak is the generator's
        for ranks in (1, options.ranks):
            measure(
                [*PGL_DIST, "train", *keys, f"output={folder}/{ranks}", f"--ranks={ranks}"], cache
            )
            peaks[ranks] = max(pgl_dist.load_run(f"{folder}/{ranks}").result["peak_rss_mb"])
    rows = [[ranks, f"{peak:.0f}", f"{peak / peaks[1]:.0%}"] for ranks, peak in peaks.items()]
    header = ["Ranks", "Peak MB of the largest rank", "Share of one rank's"]
    print_table(f"Full-graph GraphSAGE at sampling_rate=0.1 on {dataset}", header, rows)


if __name__ == "__main__":
    main()
