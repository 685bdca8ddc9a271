"""A job inside a job, such as the vectors that a GNN takes where its graph has no features."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from pgl_dist.config.families import check_config
from pgl_dist.config.recipes import read_config
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.run import Run, load_run
from pgl_dist.training.loop import Loop
from pgl_dist.training.trainer import Inputs, make_trainer


def train_alone(recipe: str, keys: Mapping[str, Any], graph: Graph, scratch: Path) -> Run:
    """Trains a recipe on this rank's CPU, unscored, in the empty folder `scratch`."""
    fixed = {"dataset": None, "device": "cpu", "eval_every": 0, "output": str(scratch)}
    config = check_config({**read_config(recipe), **keys, **fixed}, recipe)
    group = Group("cpu")
    folder = RunFolder(scratch)
    with closing(make_trainer(config, Inputs(folder, graph), group)) as trainer:
        folder.begin(trainer.config, {}, keep=False)
        Loop(trainer, group, folder).run()
    return load_run(scratch)
