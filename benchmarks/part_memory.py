"""Each rank's peak memory on several ranks, beside that of one rank on the whole graph.

python -m benchmarks.part_memory sage_distributed
python -m benchmarks.part_memory sage_full sampling_rate=0.1
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.measure import PGL_DIST, measure, print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("keys", nargs="*", help="key=value, for both runs")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--gigabytes", type=float, default=2.0, help="of features")
    parser.add_argument("--columns", type=int, default=2048)
    parser.add_argument("--mixing", type=float, default=0.05, help="edges that ignore communities")
    options = parser.parse_intermixed_args()
    nodes = int(options.gigabytes * 2**30 / 4 / options.columns)
    dataset = (
        f"generated:nodes={nodes},edges={5 * nodes},classes=16,"
        f"features={options.columns},mixing={options.mixing}"
    )
    keys = {"epoch": "1", "eval_every": "1", "normalize_features": "false", "dataset": dataset}
    keys |= dict(word.split("=", 1) for word in options.keys)

    rows, peaks = [], []
    with tempfile.TemporaryDirectory() as scratch:
        environment = {"PGL_DIST_DATA": f"{scratch}/cache"}
        # Both runs then map the stored graph, and neither pays for generating it.
        measure([*PGL_DIST, "info", keys["dataset"]], environment)
        for ranks in (1, options.ranks):
            output = Path(scratch, f"run{ranks}")
            words = [f"{name}={value}" for name, value in {**keys, "output": output}.items()]
            command = [*PGL_DIST, "train", options.recipe, *words, "--ranks", ranks]
            seconds = measure(command, environment).seconds
            result = json.loads((output / "result.json").read_text())
            peaks.append(result["peak_rss_mb"])
            by_rank = ", ".join(f"{peak:,.0f}" for peak in peaks[-1])
            share = f"{max(peaks[-1]) / peaks[0][0]:.0%}"
            rows.append([ranks, by_rank, share, result["metrics"].get("test"), f"{seconds:.0f}"])
    header = ["Ranks", "Peak MB by rank", "Largest, of one rank's", "Test score", "Seconds"]
    print_table(f"{' '.join([options.recipe, *options.keys])} on {keys['dataset']}", header, rows)


if __name__ == "__main__":
    main()
