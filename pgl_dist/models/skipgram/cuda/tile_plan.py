"""A tile layout as csrc/cuda/tile_step.cu reads it, and how a tile fits a card."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.devices.device import Card
from pgl_dist.errors import UserError
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.sampling.tiles import TileLayout
from pgl_dist.tables.cuda import padded

_WIDEST_STRIP_SHIFT = 5  # a warp loads 2^5 quads of a row at once
_RESERVED_SHARED_BYTES = 1024  # by the driver, for each block
# Enough tiles that the fastest card takes longer over a step than Python does to queue it.
_MOST_TILES_PER_STEP = 16384
_MOST_FLOATS_PER_STEP = 2**27


def positions_of(layout: TileLayout) -> int:
    return 2 * padded(layout.walk_len) + padded(layout.negatives)


class TilePlan:
    """A tile's positions are its centres, its walk as contexts, and its negatives.

    Each of the three is padded to groups of 4. A block is a group of centres against a group of
    contexts, and is listed if any shape gives it weight.
    """

    def __init__(self, layout: TileLayout) -> None:
        walk, self.centres = layout.walk_len, padded(layout.walk_len)
        self.positions, self.node_columns = positions_of(layout), walk + layout.negatives
        # The position of each column of a tile's nodes, as a context.
        contexts = self.centres + np.r_[:walk, self.centres : self.centres + layout.negatives]
        self.columns = np.zeros(self.positions, np.int32)  # the reverse, for centres too
        self.columns[:walk], self.columns[contexts] = np.arange(walk), np.arange(len(contexts))

        def by_group(weights: np.ndarray) -> np.ndarray:
            """[group of centres, group of contexts, centre, context]"""
            dense = np.zeros((self.centres, self.positions), weights.dtype)
            dense[:walk, contexts] = weights
            return dense.reshape(self.centres // 4, 4, -1, 4).swapaxes(1, 2)

        used = np.zeros((walk, self.node_columns), bool)
        self.masses = np.zeros((layout.num_shapes, self.positions), np.float32)
        for masses, weights in zip(self.masses, layout.all_weights(), strict=True):
            used |= weights > 0
            masses[:walk], masses[contexts] = weights.sum(axis=1), weights.sum(axis=0)
        listed = by_group(used).any(axis=(2, 3))
        self.block_groups = np.argwhere(listed).astype(np.int32)
        self.blocks = len(self.block_groups)
        # [shape, centre, block, context]
        self.weights = np.stack([by_group(w)[listed].swapaxes(0, 1) for w in layout.all_weights()])

        # Each block is a term of the gradient of both of its groups.
        groups, others = self.block_groups.T.ravel(), self.block_groups.T[::-1].ravel()
        order = np.argsort(groups, kind="stable")
        self.terms = np.column_stack([order % self.blocks, others[order]]).astype(np.int32)
        starts = np.searchsorted(groups[order], np.arange(self.positions // 4 + 1))
        self.term_starts = starts.astype(np.int32)


@dataclass(frozen=True)
class SharedMemory:
    strip_shift: int  # a strip of columns has 2^strip_shift quads
    holds_scores: bool
    nbytes: int


def fit_shared_memory(plan: TilePlan, width: int, card: Card) -> SharedMemory:
    """The widest strip with which two blocks share a multiprocessor, or else one has it alone.

    While one block waits for its rows, the other computes. A tile with more scores than fit keeps
    them in device memory.
    """
    widest = min(_WIDEST_STRIP_SHIFT, (padded(width) // 4 - 1).bit_length())
    for_two = card.shared_bytes_per_multiprocessor // 2 - _RESERVED_SHARED_BYTES
    for holds_scores in (True, False):
        for room in (min(for_two, card.shared_bytes_per_block), card.shared_bytes_per_block):
            for shift in range(widest, -1, -1):
                quads = plan.positions // 4 * ((4 << shift) + 1) + holds_scores * 4 * plan.blocks
                # Three numbers for each position, and a loss for each of 8 warps.
                nbytes = 16 * quads + 12 * plan.positions + 32
                if nbytes <= room:
                    return SharedMemory(shift, holds_scores, nbytes)
    raise UserError(
        f"A walk and its negatives do not fit the shared memory of the {card.name}. Lower walk_len "
        "or neg_pool, or set engine=program."
    )


def batches_per_step(
    num_nodes: int, batch_size: int, layout: TileLayout, config: ResolvedSkipGram
) -> int:
    """How many batches a GPU takes at once, since one of 64 walks would leave it almost idle.

    A step damps the rows that it repeats, so its walks together visit no more positions than the
    graph has nodes. Adagrad's and Adam's rates belong to a size of batch, which they keep.
    """
    if config.deterministic or config.optimizer != "sgd":
        return 1
    by_memory = _MOST_FLOATS_PER_STEP // (positions_of(layout) * padded(config.embed_size))
    tiles = min(num_nodes // layout.walk_len, _MOST_TILES_PER_STEP, by_memory)
    return max(1, tiles // batch_size)
