"""Node embeddings and GNNs on PaddlePaddle.

The names in ``__all__`` are the public interface. Submodules are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pgl_dist._version import __version__
from pgl_dist.errors import JobError, UserError

if TYPE_CHECKING:
    from pgl_dist.data.datasets.generated import generate_graph
    from pgl_dist.data.load import load_graph
    from pgl_dist.graph.graph import Graph
    from pgl_dist.job import train
    from pgl_dist.job_config import load_config
    from pgl_dist.models.gnn.blocks import TensorBlock
    from pgl_dist.models.gnn.convs import GATConv, GCNConv, SAGEConv
    from pgl_dist.models.skipgram.walk_files import walks
    from pgl_dist.pgl.dataset import BatchRandWalk, ShardedDataset
    from pgl_dist.pgl.layer import SkipGramModel
    from pgl_dist.runs.predictions import Predictions
    from pgl_dist.runs.run import Run, load_run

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
    "BatchRandWalk": "pgl.dataset",
    "GATConv": "models.gnn.convs",
    "GCNConv": "models.gnn.convs",
    "Graph": "graph.graph",
    "Predictions": "runs.predictions",
    "Run": "runs.run",
    "SAGEConv": "models.gnn.convs",
    "ShardedDataset": "pgl.dataset",
    "SkipGramModel": "pgl.layer",
    "TensorBlock": "models.gnn.blocks",
    "generate_graph": "data.datasets.generated",
    "load_config": "job_config",
    "load_graph": "data.load",
    "load_run": "runs.run",
    "train": "job",
    "walks": "models.skipgram.walk_files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
