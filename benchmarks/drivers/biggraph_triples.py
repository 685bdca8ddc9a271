"""PyTorch-BigGraph's ComplEx, with dynamic relations and a softmax over sampled negatives."""

import json
import multiprocessing
from functools import partial
from pathlib import Path
from typing import Any, get_args

import h5py
import numpy as np
import torch
from torchbiggraph import schema
from torchbiggraph.config import parse_config
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.train import train_and_report_stats

from benchmarks.drivers.triples import PeerJob


def unpack_optional(kind: Any) -> Any:
    """Its own version relies on the cache of `typing`, which later Pythons empty sooner."""
    if get_args(kind)[1:] != (type(None),):
        raise TypeError("Not an optional type")
    return get_args(kind)[0]


def save_checkpoint(job: PeerJob, folder: Path) -> None:
    """The last one, whose rows PyTorch-BigGraph has put in an order of its own."""
    version = int((folder / "checkpoint_version.txt").read_text())

    def in_order(rows: np.ndarray, names: str, count: int) -> np.ndarray:
        ordered = np.zeros((count, rows.shape[1]), np.float32)
        ordered[list(map(int, json.loads((folder / names).read_text())))] = rows
        return ordered

    with h5py.File(folder / f"embeddings_all_0.v{version}.h5") as file:
        entities = in_order(file["embeddings"][:], "entity_names_all_0.json", job.options.entities)
    with h5py.File(folder / f"model.v{version}.h5") as file:
        operators = [file[f"model/relations/0/operator/{side}"] for side in ("lhs", "rhs")]
        sides = [np.hstack([side["real"][:], side["imag"][:]]) for side in operators]
    count = job.options.relations
    job.save(entities, *(in_order(s, "dynamic_rel_names.json", count) for s in sides))


def main() -> None:
    schema.unpack_optional = unpack_optional
    job = PeerJob()
    options, settings = job.options, job.options.settings
    folder = options.output / "biggraph"
    relation = {"name": "all", "lhs": "all", "rhs": "all", "operator": "complex_diagonal"}
    config = parse_config(
        {
            "entity_path": str(folder),
            "edge_paths": [str(folder / "edges")],
            "checkpoint_path": str(folder),
            "entities": {"all": {"num_partitions": 1}},
            "relations": [relation],
            "dynamic_relations": True,
            "global_emb": False,
            "loss_fn": "softmax",
            "comparator": "dot",
            "num_epochs": 10**6,
            "eval_fraction": 0,
            "hogwild_delay": 0,
            "workers": options.threads,
            **settings,
        }
    )
    convert_input_data(
        config.entities,
        config.relations,
        config.entity_path,
        config.edge_paths,
        [options.triples],
        lhs_col=0,
        rel_col=1,
        rhs_col=2,
        dynamic_relations=True,
    )
    job.start()
    flush_denormals = partial(torch.set_flush_denormal, True)
    for epoch, _ in enumerate(train_and_report_stats(config, subprocess_init=flush_denormals)):
        if epoch and job.is_due:
            save_checkpoint(job, folder)
        if job.is_over:
            break
    for worker in multiprocessing.active_children():
        worker.terminate()


if __name__ == "__main__":
    main()
