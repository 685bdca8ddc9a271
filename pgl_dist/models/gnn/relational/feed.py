"""Brings a model its targets' rows, sampled and encoded while it works on the ones before."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TypeVar

import numpy as np

from pgl_dist.graph.sets import Sets
from pgl_dist.models.gnn.relational.encoders import Encoded, Encoder, Scales
from pgl_dist.models.gnn.relational.keys import RelationalConfig
from pgl_dist.models.gnn.relational.model import RelationalModel
from pgl_dist.sampling.ahead import ahead
from pgl_dist.sampling.temporal import TemporalSampler, plan_tree

Item = TypeVar("Item")
_TARGETS_AT_ONCE = 256


class Feed:
    def __init__(self, config: RelationalConfig, sets: Sets, scales: Scales) -> None:
        targets = config.database.targets
        self._threads = config.threads or 1
        self.sampler = TemporalSampler(sets, plan_tree(sets, config.fan_outs), self._threads)
        self.encoder = Encoder(sets, scales, [targets.label, *targets.hide])

    def rows_of(self, targets: np.ndarray, lags: np.ndarray | None = None) -> Encoded:
        return self.encoder.encode(self.sampler.sample(targets, lags))

    def stream(self, items: Generator[Item, None, None]) -> Generator[Item, None, None]:
        """Makes them ahead of their use, if there is a thread to spare."""
        return ahead(items) if self._threads > 1 else items

    def apply(
        self, function: Callable[[Encoded], np.ndarray], targets: np.ndarray
    ) -> Iterator[np.ndarray]:
        """In order, and in one piece at least."""
        starts = range(0, max(len(targets), 1), _TARGETS_AT_ONCE)
        batches = (self.rows_of(targets[start : start + _TARGETS_AT_ONCE]) for start in starts)
        with closing(self.stream(batches)) as stream:
            yield from map(function, stream)

    def outputs(self, model: RelationalModel, targets: np.ndarray) -> np.ndarray:
        return np.concatenate(list(self.apply(model.outputs, targets)))
