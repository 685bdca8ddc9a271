"""`fast` and `best` beside Cleora and ProNE, the fastest peers, as whole processes."""

import argparse
import gzip
import shutil
import tempfile
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.embedders import checked_job
from benchmarks.embedding_table import compare
from pgl_dist.data.datasets.named import NAMED

# The peers at their defaults, and with less work. Cleora loses quality with fewer iterations.
PEER_JOBS = ["cleora", "cleora num_iterations=28", "prone", "prone step=4"]


def prepare(source: Path, target: Path) -> None:
    """Writes the edges as plain text with spaces, which every tool's fastest reader takes."""
    packed = source / "edges.csv.gz"
    plain = source / "edges.csv"
    text = plain.read_bytes() if plain.exists() else gzip.decompress(packed.read_bytes())
    (target / "edges.csv").write_bytes(text.replace(b",", b" "))
    labels = source / "labels.csv"
    shutil.copy(
        labels if labels.exists() else source / "group-edges.csv", target / "group-edges.csv"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        help="Each holds edges.csv or edges.csv.gz, and labels.csv or group-edges.csv, all without "
        "a header. Default: BlogCatalog.",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--jobs",
        nargs="*",
        default=["fast", "fast scored", "best"],
        help="Each a recipe and keys, in quotes. With the word `scored`, it scores the labels too.",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        type=checked_job,
        default=PEER_JOBS,
        help="Each a name and any of the peer's keys, in quotes. Default: %(default)s.",
    )
    parser.add_argument("--runs", type=int, default=1, help="Of each job. The median counts.")
    parser.add_argument("--chart", type=Path, help="Also draw time against quality here.")
    options, panels = parser.parse_args(), {}
    graphs = {folder.resolve().name: folder for folder in options.folders}
    for name, folder in (graphs or {"blogcatalog": NAMED["blogcatalog"]()}).items():
        title = f"{name} on {options.threads} threads"
        with tempfile.TemporaryDirectory() as data:
            prepare(folder, Path(data))
            results = compare(
                title, Path(data), options.peers, options.jobs, options.threads, " ", options.runs
            )
        drawn = [job for job in results if "scored" not in job.name]
        panels[title] = {job.name: (job.seconds, job.micro_f1) for job in drawn}
    if options.chart:
        draw(panels, options.chart)


if __name__ == "__main__":
    main()
