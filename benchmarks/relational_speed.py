"""The recipe `relational` on a generated shop: an epoch beside PyG's, or its cost by size."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import pgl_dist
from benchmarks.measure import PGL_DIST, measure, print_table
from benchmarks.peers import PeerFailed, run_peer
from benchmarks.shop import keys_for
from pgl_dist.config.yaml_text import format_yaml
from pgl_dist.storage.tensor_file import TensorFile


def train(rows: int, folder: Path, words: list[str]) -> tuple[pgl_dist.Run, float, float]:
    """From CSV files, in a process of its own. Also gives its seconds and its peak megabytes."""
    measure([sys.executable, "-m", "benchmarks.shop", folder, rows])
    paths = {path.stem: str(path) for path in folder.glob("*.csv")}
    (folder / "job.yaml").write_text(format_yaml(keys_for(paths)))
    done = measure([*PGL_DIST, "train", folder / "job.yaml", f"output={folder / 'run'}", *words])
    return pgl_dist.load_run(folder / "run"), done.seconds, done.peak_mb


def beside_pyg(folder: Path, rows: int, threads: int, epochs: int) -> None:
    """Both take the same targets in batches of one size, with the same hidden size and fan-outs."""
    run, _, _ = train(rows, folder, [f"threads={threads}", f"epoch={epochs}", "patience=null"])
    config, last = run.config, [each for each in run.history if each["kind"] == "epoch"][-1]
    tensors = (TensorFile(path) for path in run.file("model").iterdir())
    figures = {
        "seconds": run.result["epoch_seconds"],
        "weights": sum(tensor.read().size for tensor in tensors),
        "rows": last["input_rows"],
        "valid": run.metrics["valid"],
    }
    found = {"pgl-dist": figures}
    job = [folder, config.hidden_size, config.batch_size, epochs, *config.fan_out[::-1]]
    table = []
    try:
        done = run_peer("pyg", "benchmarks.drivers.pyg_temporal", job, threads)
        found["PyG"] = json.loads(done.output.splitlines()[-1])
    except PeerFailed as failure:
        table.append(["PyG", str(failure)])
    for name, each in found.items():
        seconds = statistics.median(each["seconds"][1:])
        sizes = [f"{each['weights']:,}", f"{each['rows']:,.0f}"]
        table.append([name, f"{seconds:.2f}", *sizes, f"{each['valid']:.3f}"])
    header = ["Tool", "Seconds an epoch", "Weights", "Rows an epoch", "Validation AUC"]
    print_table(f"A shop of {rows:,} rows, {threads} thread(s)", header, table)


def by_size(folder: Path, sizes: list[int], threads: int, epochs: int) -> None:
    table = []
    for rows in sizes:
        words = [f"threads={threads}", f"epoch={epochs}"]
        run, seconds, peak_mb = train(rows, folder / str(rows), words)
        epoch = statistics.mean(run.result["epoch_seconds"])
        figures = [
            f"{seconds:.0f}",
            f"{epoch:.1f}",
            f"{peak_mb:,.0f}",
            f"{run.metrics['test']:.3f}",
        ]
        table.append([f"{rows:,}", f"{len(run.ids):,}", *figures])
    header = ["Rows", "Targets", "Seconds in all", "An epoch", "Peak MB", "Test AUC"]
    print_table(f"{epochs} epoch(s) from CSV files, {threads} thread(s)", header, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("pyg", "sizes"))
    parser.add_argument("--rows", nargs="+", type=int, help="Default: 200,000, or 1M and 10M.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--epochs", type=int, help="Default: 3, or 1.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.table == "pyg":
            rows = (options.rows or [200_000])[0]
            beside_pyg(Path(name), rows, options.threads, options.epochs or 3)
        else:
            sizes = options.rows or [10**6, 10**7]
            by_size(Path(name), sizes, options.threads, options.epochs or 1)


if __name__ == "__main__":
    main()
