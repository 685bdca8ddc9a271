"""A skip-gram layer for users' own dynamic-mode loops."""

from itertools import pairwise
from typing import Any

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.errors import UserError

paddle = import_paddle()


class SkipGramModel(paddle.nn.Layer):  # type: ignore[name-defined]
    """Gives the loss on the `src` and `dsts` of `BatchRandWalk`. Arguments are in PGL's order.

    Args:
        num_nodes: Rows of a table.
        embed_size: Columns of a table.
        neg_num: If given, that many negatives together weigh as one pair, as in PGL.
        num_emb_part: Keeps each table as this many parameters, a block of columns each.
        sparse: Gradients hold only the batch's rows.
        sparse_embedding: PGL's table on a parameter server, which is refused.
        shared_embedding: Use one table for nodes and their contexts.
        neg_weight: The weight of one negative, where a pair weighs 1. Default: 1 / `neg_num`,
            or 1 without that.

    Attributes:
        node_embedding: The nodes' table. Its `weight` is [num_nodes, embed_size].
        v_node_embedding: The contexts' table.

    Example:
        >>> model = SkipGramModel(graph.num_nodes, 128, 20, 8, shared_embedding=False)
        >>> model(*walk(nodes)).backward()
        >>> vectors = model.node_embedding.weight.numpy()
    """

    def __init__(
        self,
        num_nodes: int,
        embed_size: int = 128,
        neg_num: int | None = None,
        num_emb_part: int = 1,
        sparse: bool = False,
        sparse_embedding: bool = False,
        shared_embedding: bool = False,
        *,
        neg_weight: float | None = None,
    ) -> None:
        super().__init__()
        if sparse_embedding:
            raise UserError(
                "sparse_embedding=True needs a parameter server, which pgl-dist does not use. Set "
                "sparse=True, or shard the tables over ranks with pgl_dist.train."
            )
        if neg_num is not None and neg_num < 1:
            raise UserError(f"neg_num is {neg_num}. It must be at least 1.")
        if not 1 <= num_emb_part <= embed_size:
            raise UserError(f"num_emb_part is {num_emb_part}. Use from 1 to {embed_size} blocks.")
        bounds = [embed_size * block // num_emb_part for block in range(num_emb_part + 1)]

        def table(initializer: Any) -> Any:
            start = paddle.ParamAttr(initializer=initializer)
            blocks = [
                paddle.nn.Embedding(num_nodes, end - begin, sparse=sparse, weight_attr=start)
                for begin, end in pairwise(bounds)
            ]
            return blocks[0] if num_emb_part == 1 else _ColumnBlocks(blocks)

        self.node_embedding = table(
            paddle.nn.initializer.Uniform(-0.5 / embed_size, 0.5 / embed_size)
        )
        self.v_node_embedding = (
            self.node_embedding if shared_embedding else table(paddle.nn.initializer.Constant(0))
        )
        self._neg_weight = 1 / (neg_num or 1) if neg_weight is None else neg_weight

    def forward(self, src: Any, dsts: Any) -> Any:
        """The loss of a batch. Call the model itself, as in `model(*walk(nodes))`.

        Args:
            src: [n, 1] rows.
            dsts: [n, 1 + negatives] rows, with the positive first.

        Returns:
            A scalar tensor: the mean over the n pairs.
        """
        if not len(src):
            # An empty share still takes part in a data-parallel step, with zero gradients.
            row = paddle.zeros([1], "int64")
            return 0 * (self.node_embedding(row) + self.v_node_embedding(row)).sum()
        centres = self.node_embedding(paddle.to_tensor(src))
        logits = (centres * self.v_node_embedding(paddle.to_tensor(dsts))).sum(axis=2)
        softplus = paddle.nn.functional.softplus
        loss = softplus(-logits[:, 0]).sum() + self._neg_weight * softplus(logits[:, 1:]).sum()
        return loss / len(src)


class _ColumnBlocks(paddle.nn.LayerList):  # type: ignore[name-defined]
    """Embeddings side by side, used as one."""

    @property
    def weight(self) -> Any:
        return paddle.concat([block.weight for block in self], axis=1)

    def forward(self, rows: Any) -> Any:
        return paddle.concat([block(rows) for block in self], axis=-1)
