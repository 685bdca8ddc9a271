"""The damped SGD step in stock array operators: what one would write without a kernel."""

from typing import Any

import numpy as np

from pgl_dist.models.skipgram.rule import FREE_MASS, STEP_CAP
from pgl_dist.sampling.tiles import TileLayout


class StockStep:
    """`xp` is CuPy, or NumPy for its test. Every walk must be whole."""

    def __init__(self, xp: Any, node: np.ndarray, context: np.ndarray, layout: TileLayout) -> None:
        self._xp, self._walk = xp, layout.walk_len
        self.node, self.context = xp.asarray(node), xp.asarray(context)
        self._weights = xp.asarray(layout.weights(layout.num_shapes - 1))
        is_positive = np.arange(layout.walk_len + layout.negatives) < layout.walk_len
        self._signs = xp.asarray(np.where(is_positive, 1, -1).astype(np.float32))
        self._masses = xp.zeros(len(node), np.float32)

    def train(self, nodes: Any, rate: float) -> Any:
        """`nodes` is [tiles, walk + negatives], on the device. Returns the loss, still there."""
        xp, walks = self._xp, nodes[:, : self._walk]
        centres, contexts = self.node[walks], self.context[nodes]
        margins = centres @ contexts.transpose(0, 2, 1) * self._signs
        slopes = self._weights * self._signs / (1 + xp.exp(margins))
        self._add(self.node, walks, slopes @ contexts, self._weights.sum(axis=1), rate)
        by_context = slopes.transpose(0, 2, 1) @ centres
        self._add(self.context, nodes, by_context, self._weights.sum(axis=0), rate)
        return (self._weights * xp.logaddexp(0, -margins)).sum()

    def _add(self, table: Any, rows: Any, directions: Any, masses: Any, rate: float) -> None:
        xp = self._xp
        xp.add.at(self._masses, rows, xp.broadcast_to(masses, rows.shape))
        rates = xp.minimum(rate, max(STEP_CAP, rate * FREE_MASS) / self._masses[rows])
        self._masses[rows] = 0
        xp.add.at(table, rows, directions * rates[..., None])
