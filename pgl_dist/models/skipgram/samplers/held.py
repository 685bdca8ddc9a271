"""DeepWalk's tiles for one hand of the rows. csrc/sampling/held_steps.h has the walk."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from pgl_dist._native.sampling import Distribution, HeldDistribution, Walker
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.joint_upload import uploaders
from pgl_dist.models.skipgram.feed import StartNodes
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
from pgl_dist.sampling.keys import generator
from pgl_dist.sampling.negatives import DEGREE_POWER, NegativeSampler, node_weights
from pgl_dist.sampling.tiles import Tiles, walk_lengths
from pgl_dist.tables.deals import DealPlan, Hand

# A walk ends after this many nodes in a row of other hands, for each hand that there is.
_PASSES_A_HAND = 8
_LEAST_WEIGHT = 1e-12  # where the heaviest is 1 or more, so that a hand of lone nodes can draw


class HeldSampler:
    """A TileSampler whose tiles are rows of the hand, and the WalkOrder of this rank's walks.

    Make it on every rank. Each of the `sharers` prepares a share of what their GPUs draw from.
    """

    hand: Hand  # these three are set by `hold`
    by_slot: Distribution
    starts: np.ndarray

    def __init__(
        self, whole: DeepWalkSampler, plan: DealPlan, config: ResolvedSkipGram, group: Group
    ) -> None:
        self.graph, self.layout, self.keys = whole.graph, whole.layout, whole.keys
        self.whole, self.plan, self._config, self._rank = whole, plan, config, group.rank
        self.sharers = uploaders(group) if config.runs_cuda_kernels else Group(config.device)
        self.batch_size, self.steps_per_epoch = plan.batch_size, plan.steps_per_epoch
        self.most_walks = plan.hand_rows // plan.per_epoch
        self.most_passes = _PASSES_A_HAND * plan.hands
        by_chunk = self._negative_weights(self.sharers.rank, self.sharers.size)
        self.own_negatives = HeldDistribution(by_chunk, plan.shift, config.threads)
        self.sharers.wait()
        self._chunk_weights = self.sharers.all_gather(by_chunk.sum(axis=1)).ravel()
        self._in_batch = None
        if config.neg_sample_type == "inbatch":
            self._in_batch = NegativeSampler(self.graph, "inbatch", range(plan.hand_rows))

    @cached_property
    def negatives(self) -> HeldDistribution:
        """Of all chunks, for draws on the host."""
        if self.sharers.size == 1:
            return self.own_negatives
        return HeldDistribution(self._negative_weights(0, 1), self.plan.shift, self._config.threads)

    def hold(self, hand: Hand) -> None:
        """Call it before each sitting, while no walks are being drawn."""
        self.hand = hand
        self.by_slot = Distribution.weighted(self._chunk_weights[hand.chunks])
        random = generator(self._config.seed, "order of a hand", hand.sitting, self._rank)
        self.starts = random.permutation(hand.starts())

    def start_nodes(self, plan: Iterable[range]) -> Iterator[StartNodes]:
        """For steps of this sitting."""
        deals, sitting = self.plan, self.hand.sitting
        epoch, within = divmod(sitting, deals.sittings_per_epoch)
        first_item = (within * deals.ranks + self._rank) * deals.hand_rows
        for steps in plan:
            first = (steps.start - deals.steps_of(sitting).start) * self.batch_size
            nodes = self.starts[first : first + len(steps) * self.batch_size]
            yield StartNodes(steps, epoch, first_item + first, nodes)

    def walk(self, starts: np.ndarray, items: np.ndarray, epoch: int) -> np.ndarray:
        key, _ = self.keys(epoch)
        length, slots, shift = self.layout.walk_len, self.hand.slots, self.plan.shift
        walker = self.whole.walker
        assert isinstance(walker, Walker)
        return walker.walk_in_hand(starts, items, length, key, slots, shift, self.most_passes)

    def tiles(self, walks: np.ndarray, items: np.ndarray, epoch: int) -> Tiles:
        _, key = self.keys(epoch)
        each = self.layout.negatives
        if self._in_batch:
            negatives = self._in_batch.draw_batches(walks, items, each, key, self.batch_size)
        else:
            negatives = self.negatives.draw(self.by_slot, self.hand.chunks, items, each, key)
        return Tiles(np.concatenate([walks, negatives], axis=1), walk_lengths(walks))

    def _negative_weights(self, share: int, shares: int) -> np.ndarray:
        """float32 [chunks, rows of a chunk], for one of some equal shares of all chunks."""
        graph, plan = self.graph, self.plan
        rows = even_slice(plan.hands * plan.hand_rows, share, shares)
        nodes = range(plan.rows)[rows]  # without the padding
        weights = np.zeros(rows.stop - rows.start, np.float32)
        if self._config.neg_sample_type != "outdegree":
            weights[: len(nodes)] = 1
        elif graph.weighted:  # the cap and the scale follow from all nodes
            sums = node_weights(graph, DEGREE_POWER)
            weights[: len(nodes)] = (sums[rows] / (sums.max() or 1)) ** DEGREE_POWER
        else:
            weights[: len(nodes)] = np.diff(graph.offsets[nodes.start : nodes.stop + 1])
            weights **= DEGREE_POWER
        return weights.clip(min=_LEAST_WEIGHT, out=weights).reshape(-1, 1 << plan.shift)
