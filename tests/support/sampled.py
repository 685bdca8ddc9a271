"""Small jobs for the minibatch trainers."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import pgl_dist
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import build_graph
from pgl_dist.job_config import build_config
from pgl_dist.runs.folder import RunFolder
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.training.trainer import Inputs, make_trainer

SMALL = {"hidden_size": 8, "batch_size": 50, "epoch": 2, "threads": 1, "normalize_features": False}


def uneven_graph():
    """Directed and weighted, with hubs, loops, weights of 0 and nodes that have no edges."""
    graph = pgl_dist.generate_graph(nodes=200, features=6, classes=3)
    sources, targets = np.repeat(graph.nodes, graph.outdegree()), graph.neighbors.copy()
    random = np.random.default_rng(0)
    targets[::97] = sources[::97]
    kept = (random.random(len(sources)) < 0.7) & (sources % 20 > 0) & (targets % 20 > 0)
    weights = random.integers(0, 8, kept.sum()) / 2
    edges = build_graph(graph.ids, sources[kept], targets[kept], weights, directed=True)
    return replace(edges, features=graph.features, labels=graph.labels, split=graph.split)


def trainer_of(recipe, graph=None, group=None, **keys):
    config = build_config(recipe, {**SMALL, **keys})
    inputs = Inputs(RunFolder(Path("unused")), graph or uneven_graph())
    return make_trainer(config, inputs, group or Group("cpu"))


def first_logits(trainer):
    """The first batch, and the model's outputs for it without dropout."""
    (loaded,) = trainer.feed.stream(range(1))
    outputs = trainer.learner.model.outputs(loaded.blocks, trainer.feed.inputs(loaded))
    return loaded, outputs.final.numpy()


def weights_of(run):
    return {path.name: TensorFile(path).read() for path in Path(run, "model").iterdir()}
