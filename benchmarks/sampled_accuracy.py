"""Test accuracy of sampled GraphSAGE beside DGL and PyG, with the keys of `sage_sampled`.

Each tool starts from its own default weights, and tests its last ones with all neighbours.
"""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pgl_dist
from benchmarks.measure import print_table
from benchmarks.peers import PEERS, PeerFailed
from benchmarks.sampled_job import TRAINERS, train_ours, train_peer, write_data

SHARED = (
    "trainer",
    "hidden_size",
    "batch_size",
    "epoch",
    "learning_rate",
    "weight_decay",
    "dropout",
)


def summary(scores: Sequence[float]) -> list[str]:
    return [f"{value:.3f}" for value in (statistics.mean(scores), min(scores), max(scores))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="pubmed")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--peers", nargs="*", choices=TRAINERS, default=list(TRAINERS))
    options, recipe = parser.parse_args(), pgl_dist.load_config("sage_sampled")
    keys = {name: recipe[name] for name in SHARED}
    keys |= {"fan_out": [10, 25], "threads": options.threads, "eval_every": recipe["epoch"]}
    with tempfile.TemporaryDirectory() as name:
        try:
            write_data(options.dataset, name, made_up=False)
        except pgl_dist.UserError as error:
            parser.error(str(error))
        folder, scores = Path(name), []
        for number, seed in enumerate(options.seeds):
            last, _ = train_ours({**keys, "seed": seed}, folder, folder / str(number))
            scores.append(pgl_dist.load_run(folder / str(number)).metrics["test"])
        rows = [["pgl-dist", *summary(scores)]]
        for peer in options.peers:
            try:
                scores, _ = train_peer(peer, keys, folder, last["step"], seeds=options.seeds)
                rows.append([PEERS[peer].title, *summary(scores)])
            except PeerFailed as failure:
                rows.append([PEERS[peer].title, str(failure)])
    title = f"Sampled GraphSAGE on {Path(options.dataset).name}, seeds {options.seeds}"
    print_table(title, ["Tool", "Mean test accuracy", "Lowest", "Highest"], rows)


if __name__ == "__main__":
    main()
