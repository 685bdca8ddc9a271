"""Makes a step's batch of indices. A batch depends on the step, never on what came before it."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.layouts import Layout
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.edge_batches import Pairs, PairSampler
from pgl_dist.sampling.keys import stream_key
from pgl_dist.sampling.steps import StepPlan


@dataclass(frozen=True)
class Batch:
    """One rank's share of a step. It may be empty."""

    size: int  # the step's items, over all ranks
    seeds: np.ndarray  # int32: the rows whose outputs the loss takes
    blocks: list[Block]  # input layer first
    pairs: Pairs | None  # for the unsupervised loss

    @property
    def rows(self) -> np.ndarray:
        """The rows that the model's input has."""
        return self.blocks[0].rows if self.blocks else self.seeds


class BatchMaker:
    """Batches of training nodes, or of arcs if there is a `PairSampler`."""

    def __init__(
        self,
        layout: Layout,
        plan: StepPlan,
        fan_out: list[int],
        group: Group,
        pair_sampler: PairSampler | None = None,
    ) -> None:
        """`fan_out` has each hop that is sampled, the input layer's first."""
        self._layout, self._plan, self._fan_out = layout, plan, fan_out
        self._rank, self._ranks = group.rank, group.size
        self._pair_sampler = pair_sampler

    def __call__(self, step: int) -> Batch:
        layout, seed = self._layout, self._plan.seed
        items = self._plan.batch(step)
        arcs = pairs = None
        if self._pair_sampler:
            arcs, share = layout.arcs(items), even_slice(len(items), self._rank, self._ranks)
            pairs = self._pair_sampler.pairs(arcs, share, stream_key(seed, "negatives", step))
        rows = seeds = pairs.rows if pairs else layout.own_seeds(items)
        blocks: list[Block] = []
        for number, fan_out in enumerate(reversed(self._fan_out), 1):
            hop = layout.sample(rows, fan_out, stream_key(seed, "neighbors", step, number))
            if arcs is not None:
                hop = hop.without(arcs)
            blocks.insert(0, hop.block(layout.in_degree, layout.out_degree))
            rows = blocks[0].rows
        return Batch(len(items), seeds, blocks, pairs)
