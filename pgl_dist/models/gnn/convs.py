"""The built-in layers, as public parts for a user's own model."""

from typing import Literal

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError, suggestion
from pgl_dist.models.gnn.blocks import TensorBlock
from pgl_dist.models.gnn.model import AttentionLayer, LayerContext, PoolLayer, SumLayer
from pgl_dist.models.gnn.ops.interface import Tensor

paddle = import_paddle()


class _Conv(paddle.nn.Layer):  # type: ignore[name-defined]
    def forward(self, block: TensorBlock, x: Tensor) -> Tensor:
        """Applies the layer, with a bias and no activation, as in `conv(blocks[0], x)`.

        Args:
            block: The arcs to aggregate over.
            x: float32 [sources, in_size].

        Returns:
            float32 [destinations, out_size].
        """
        return self.layer(x, LayerContext(block.ops, block))


class GCNConv(_Conv):
    """A GCN layer: a sum over the neighbours and the node itself, scaled by both ends' degrees.

    Args:
        in_size: The columns of the input.
        out_size: The columns of the output.

    Example:
        >>> conv = pgl_dist.GCNConv(16, 32)
        >>> hidden = paddle.nn.functional.relu(conv(blocks[0], x))
    """

    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__()
        self.layer = SumLayer("symmetric", False, in_size, out_size, True, _random())


class SAGEConv(_Conv):
    """A GraphSAGE layer.

    Args:
        in_size: The columns of the input.
        out_size: The columns of the output.
        aggregator: How the neighbours are combined, as for the key of that name.

    Example:
        >>> conv = pgl_dist.SAGEConv(16, 32, aggregator="pool")
        >>> hidden = paddle.nn.functional.relu(conv(blocks[0], x))
    """

    def __init__(
        self, in_size: int, out_size: int, aggregator: Literal["mean", "gcn", "pool"] = "mean"
    ) -> None:
        super().__init__()
        if aggregator == "pool":
            self.layer = PoolLayer(in_size, out_size, out_size, True, _random())
        elif aggregator == "gcn":
            self.layer = SumLayer("mean_with_self", False, in_size, out_size, True, _random())
        elif aggregator == "mean":
            self.layer = SumLayer("mean", True, in_size, out_size, True, _random())
        else:
            hint = suggestion(str(aggregator), ("mean", "gcn", "pool"))
            raise UserError(f"SAGEConv's aggregator is mean, gcn or pool, not {aggregator}.{hint}")


class GATConv(_Conv):
    """A GAT layer: attention over the neighbours and the node itself.

    Args:
        in_size: The columns of the input.
        out_size: The columns of the output, over all heads.
        heads: The number of attention heads.
        average: Give each head `out_size` columns and take their mean, instead of putting the
            heads side by side.

    Example:
        >>> conv = pgl_dist.GATConv(16, 32, heads=4)
        >>> hidden = paddle.nn.functional.elu(conv(blocks[0], x))
    """

    def __init__(self, in_size: int, out_size: int, heads: int = 1, average: bool = False) -> None:
        super().__init__()
        if heads < 1 or (out_size % heads and not average):
            raise UserError(
                f"GATConv's heads={heads} cannot share out_size={out_size} equally. Make out_size "
                "a multiple of heads."
            )
        self.layer = AttentionLayer(in_size, out_size, heads, average, True, _random())


def _random() -> np.random.Generator:
    """Follows `paddle.seed`, as Paddle's own layers do."""
    return np.random.default_rng(int(paddle.randint(0, 2**31 - 1, [1]).item()))
