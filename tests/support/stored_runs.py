"""Run folders with chosen ids and vectors, written without training."""

import json
from pathlib import Path

import numpy as np

import pgl_dist
from pgl_dist.storage.versions import RUN_FORMAT, write_sealed

AWKWARD_IDS = ["alice", "007", "7", "北京", "NA", "null", "1e5", "<b>x</b>", '"q"', "a,b", "-5"]


def stored_run(ids, vectors=None, *, labels=None, classes=(), history=(), config=(), **result):
    folder = Path(f"run-{len(list(Path().glob('run-*')))}")
    (folder / "model").mkdir(parents=True)
    if vectors is None:
        vectors = np.random.default_rng(0).standard_normal((len(ids), 5))
    np.save(folder / "embeddings.npy", np.asarray(vectors, np.float32))
    if labels is not None:
        np.savez(folder / "labels.npz", values=labels, classes=np.array(classes))
    defaults = {"world_size": 1, "engine": "fused", "device": "cpu", "metrics": {}}
    defaults["warnings"] = []
    keys = {"model": "deepwalk", "trainer": "skipgram", **dict(config)}
    files = {
        "nodes.txt": "".join(f"{name}\n" for name in ids),
        "config.yaml": json.dumps(keys),
        "metrics.jsonl": "".join(json.dumps(record) + "\n" for record in history),
        "result.json": json.dumps({**defaults, "loss": [], "epoch_seconds": [], **result}),
    }
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    marker = {"format": RUN_FORMAT, "pgl_dist": pgl_dist.__version__, "keys": keys}
    write_sealed(folder / "run.json", marker)
    return pgl_dist.load_run(folder)
