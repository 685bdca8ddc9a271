"""Learning from edges: the two ends of an arc should score higher than a random pair."""

import numpy as np

from pgl_dist._native.neighbors import pair_loss
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.network import Network
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.ops.native import known_loss
from pgl_dist.models.gnn.tasks.node_task import Loss, no_loss
from pgl_dist.sampling.edge_batches import Pairs, PairSampler

paddle = import_paddle()


class PairTask:
    """Its targets are the `Pairs` that `sampler` makes of a batch of arcs."""

    ratio_names = ("loss", "pair_accuracy")

    def __init__(self, out_size: int, sampler: PairSampler, threshold: float = 0.0) -> None:
        """`threshold` is the dot product at which an edge is as likely as none."""
        self.out_size, self.sampler, self.threshold = out_size, sampler, threshold

    def prepare(self, model: Network) -> None:
        if model.hook("loss"):
            raise UserError(
                "The model's loss() takes labelled nodes, and this job learns from edges. Remove "
                "that method, or train on labels."
            )

    def loss(self, model: Network, outputs: Tensor, targets: Pairs, total: int) -> Loss:
        """`outputs` are those of `targets.rows`. `total` counts the step's arcs over all ranks."""
        ops, count = model.ops, float(targets.others.size)
        scale = 1 / (total * targets.others.shape[1])
        if not count:
            tensor, summed, hits = no_loss(model, outputs), 0.0, 0.0
        elif ops.engine == "native" and not self.threshold:
            vectors = ops.array(outputs)
            summed, hits, gradient = pair_loss(vectors, targets.sources, targets.others, scale)
            tensor = known_loss(outputs, summed * scale, gradient)
        else:
            tensor, hits = paddle_pair_loss(outputs, targets, self.threshold)
            tensor, summed = tensor * scale, tensor.item()
        return Loss(tensor, {"loss": (summed, count), "pair_accuracy": (hits, count)})


def paddle_pair_loss(outputs: Tensor, pairs: Pairs, threshold: float = 0.0) -> tuple[Tensor, float]:
    """The summed loss as a tensor, and the number of pairs on the right side of the threshold."""
    sources = paddle.gather(outputs, paddle.to_tensor(pairs.sources)).unsqueeze(1)
    others = paddle.gather(outputs, paddle.to_tensor(pairs.others.ravel()))
    scores = (sources * others.reshape([*pairs.others.shape, -1])).sum(axis=2)
    signs = np.where(np.arange(pairs.others.shape[1]), -1, 1).astype(np.float32)
    margins = (scores - threshold) * paddle.to_tensor(signs)
    return paddle.nn.functional.softplus(-margins).sum(), float((margins > 0).astype("int64").sum())
