"""Node embeddings and GNNs on PaddlePaddle.

The names in ``__all__`` are the public interface. Submodules are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pgl_dist._version import __version__
from pgl_dist.errors import JobError, UserError

if TYPE_CHECKING:
    from pgl_dist.config.load import load_config
    from pgl_dist.data.datasets.generated import generate_graph
    from pgl_dist.data.load import load_graph
    from pgl_dist.embedding.layer import SkipGramModel
    from pgl_dist.gnn.convs import GATConv, GCNConv, SAGEConv
    from pgl_dist.gnn.tensor_block import TensorBlock
    from pgl_dist.graph.graph import Graph
    from pgl_dist.job import train
    from pgl_dist.results.run import Run, load_run
    from pgl_dist.results.serving.predictions import Predictions
    from pgl_dist.results.walks import walks
    from pgl_dist.sampling.pairs import BatchRandWalk
    from pgl_dist.sampling.sharded import ShardedDataset

__all__ = [
    "BatchRandWalk",
    "GATConv",
    "GCNConv",
    "Graph",
    "JobError",
    "Predictions",
    "Run",
    "SAGEConv",
    "ShardedDataset",
    "SkipGramModel",
    "TensorBlock",
    "UserError",
    "__version__",
    "generate_graph",
    "load_config",
    "load_graph",
    "load_run",
    "train",
    "walks",
]

# Imported on first use, so that the command line starts at once and Paddle loads only if needed.
_HOMES = {
    "BatchRandWalk": "sampling.pairs",
    "GATConv": "gnn.convs",
    "GCNConv": "gnn.convs",
    "Graph": "graph.graph",
    "Predictions": "results.serving.predictions",
    "Run": "results.run",
    "SAGEConv": "gnn.convs",
    "ShardedDataset": "sampling.sharded",
    "SkipGramModel": "embedding.layer",
    "TensorBlock": "gnn.tensor_block",
    "generate_graph": "data.datasets.generated",
    "load_config": "config.load",
    "load_graph": "data.load",
    "load_run": "results.run",
    "train": "job",
    "walks": "results.walks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
