"""The update of plain tables: walks from the nodes that the new edges touch, which alone move."""

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.models.skipgram.keys import ResolvedSkipGram, SkipGramConfig
from pgl_dist.models.skipgram.output_vectors import PlainVectors
from pgl_dist.models.skipgram.settings import make_sampler
from pgl_dist.models.skipgram.tables import CONTEXT_TABLE
from pgl_dist.models.skipgram.trainer import SkipGramTrainer
from pgl_dist.runs.graph_update import GraphUpdate
from pgl_dist.runs.update_job import Change
from pgl_dist.sampling.tiles import TileSampler
from pgl_dist.spectral.means import both_ways
from pgl_dist.training.beginning import train_update
from pgl_dist.training.trainer import Inputs

_MOST_HOPS = 64  # from an old node. A new one that is farther counts as detached.
# Local walks meet a new node far more often than it is drawn as a negative. At the full rate, its
# context would grow until it headed every list.
_NEW_CONTEXT_SCALE = 0.2


def train_locally(update: GraphUpdate) -> Change:
    keys = update.config.changed(
        dataset=None,
        init_from=str(update.run.path),
        output=str(update.job.folder.path),
        threads=update.job.threads,
        eval_every=0,
        # Whatever ranks and devices the full run had, this is one rank's work.
        device="cpu",
        engine="fused",
        stock_operators=False,
        sharding="columns",
        merge_every=None,
        profile=False,
        tensorboard=False,
    )
    assert isinstance(keys, SkipGramConfig)
    trainer = LocalTrainer(keys, update)
    train_update(update.job, trainer, update.config)
    return update.change(None, int(trainer.is_detached.sum()))


class LocalTrainer(SkipGramTrainer):
    def __init__(self, keys: SkipGramConfig, update: GraphUpdate) -> None:
        added = both_ways(update.added)
        gained, had = out_weight(added), np.zeros(update.graph.num_nodes)
        had[update.rows] = out_weight(both_ways(update.old))
        self._touched = np.flatnonzero(gained).astype(np.int32)
        self._new_shares = (gained / np.where(gained > 0, gained + had, 1)).astype(np.float32)
        self.is_detached = _detached(added, (gained > 0) & (had == 0))
        super().__init__(keys, Inputs(update.job.folder, update.graph), Group("cpu"))
        self.seen = update.seen
        self.loss_must_fall = False

    def _make_sampler(self, graph: Graph, config: ResolvedSkipGram) -> TileSampler:
        return make_sampler(graph, config, self._touched)

    def _start_tables(self, config: ResolvedSkipGram) -> None:
        super()._start_tables(config)
        for store in self._stores:
            for table, scales in store.rate_scales.items():
                is_new = scales == 1
                scales *= np.where(is_new, 1, self._new_shares)
                if table == CONTEXT_TABLE:
                    scales[is_new & ~self.is_detached] = _NEW_CONTEXT_SCALE

    def _plain_vectors(self) -> PlainVectors:
        plain = super()._plain_vectors()
        if self.config.joins_orders:  # the second order has never trained a node with no way out
            plain.untrained[:, 1] |= self._graph.directed & (out_weight(self._graph) == 0)
        return plain


def _detached(added: Graph, is_new: np.ndarray) -> np.ndarray:
    """A mask of the new nodes that the added edges do not join to an old one."""
    owners, is_detached = np.repeat(added.nodes, added.outdegree()), is_new.copy()
    for _ in range(_MOST_HOPS):
        joined = owners[is_detached[owners] & ~is_detached[added.neighbors]]
        if not len(joined):
            break
        is_detached[joined] = False
    return is_detached
