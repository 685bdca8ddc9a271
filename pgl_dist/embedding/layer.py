"""A skip-gram layer for users' own dynamic-mode loops."""

from typing import Any

from pgl_dist.devices.paddle_import import import_paddle

paddle = import_paddle()


class SkipGramModel(paddle.nn.Layer):  # type: ignore[name-defined]
    """Gives the loss on the `src` and `dsts` of `BatchRandWalk`.

    The loss is the mean over pairs. A negative weighs `neg_weight` times as much as a pair: PGL's
    choice is 1 / neg_num. With `sparse`, gradients hold only the batch's rows.
    """

    def __init__(
        self,
        num_nodes: int,
        embed_size: int = 128,
        *,
        shared_embedding: bool = False,
        neg_weight: float = 1.0,
        sparse: bool = False,
    ) -> None:
        super().__init__()

        def table(initializer: Any) -> Any:
            start = paddle.ParamAttr(initializer=initializer)
            return paddle.nn.Embedding(num_nodes, embed_size, sparse=sparse, weight_attr=start)

        self.node_embedding = table(
            paddle.nn.initializer.Uniform(-0.5 / embed_size, 0.5 / embed_size)
        )
        self.v_node_embedding = (
            self.node_embedding if shared_embedding else table(paddle.nn.initializer.Constant(0))
        )
        self._neg_weight = neg_weight

    def forward(self, src: Any, dsts: Any) -> Any:
        """`src` is [n, 1] rows, and `dsts` [n, 1 + neg_num] rows with the positive first."""
        if not len(src):
            # An empty share still takes part in a data-parallel step, with zero gradients.
            row = paddle.zeros([1], "int64")
            return 0 * (self.node_embedding(row) + self.v_node_embedding(row)).sum()
        centres = self.node_embedding(paddle.to_tensor(src))
        logits = (centres * self.v_node_embedding(paddle.to_tensor(dsts))).sum(axis=2)
        softplus = paddle.nn.functional.softplus
        loss = softplus(-logits[:, 0]).sum() + self._neg_weight * softplus(logits[:, 1:]).sum()
        return loss / len(src)
