"""Turns a batch of arcs into the pairs that the unsupervised loss scores."""

from dataclasses import dataclass

import numpy as np

from pgl_dist._native.sampling import Distribution
from pgl_dist.errors import UserError
from pgl_dist.sampling.negatives import DEGREE_POWER, capped
from pgl_dist.sampling.neighbors import distinct_rows


@dataclass(frozen=True)
class Pairs:
    """Each source is scored against its destination, and then against its negatives."""

    rows: np.ndarray  # int32: the distinct rows of the graph that take part
    sources: np.ndarray  # int32 [arcs]: places in `rows`
    others: np.ndarray  # int32 [arcs, 1 + negatives]: places in `rows`


class PairSampler:
    def __init__(self, in_degree: np.ndarray, neg_num: int, neg_share: bool) -> None:
        if not in_degree.any():
            raise UserError("Every edge has weight 0. Set weighted=false to ignore weights.")
        in_degree = capped(in_degree, DEGREE_POWER)
        self._negatives = Distribution.weighted(np.power(in_degree, DEGREE_POWER, dtype=np.float32))
        self._num_nodes, self._each = len(in_degree), neg_num
        self._group = neg_num if neg_share else 1

    def pairs(self, arcs: np.ndarray, share: slice, key: int) -> Pairs:
        """For one share of a batch of int32 [2, arcs]. Negatives follow the place in the batch."""
        places = np.arange(share.start, share.stop)
        negatives = self._negatives.draw(places // self._group, self._each, key)
        ends = np.column_stack([arcs[:, share].T, negatives])
        rows, numbers = distinct_rows(ends.ravel(), self._num_nodes)
        numbers = numbers.reshape(ends.shape)
        return Pairs(rows, numbers[:, 0].copy(), numbers[:, 1:].copy())
