"""Which arcs an update trains on, and what each one weighs.

Arcs that are taken in every epoch weigh less than those of which an epoch takes a sample, so that
the loss stays an estimate of a full run's. With equal weights a new entity would be an answer far
more often than a negative, and would then rise to the top of every list.
"""

from dataclasses import dataclass

import numpy as np

from pgl_dist._native.knowledge import Facts
from pgl_dist.graph.graph import pair_keys
from pgl_dist.graph.id_hashes import draws
from pgl_dist.models.knowledge.triples import arc_heads
from pgl_dist.sampling.keys import stream_key

# An epoch replays this many old arcs for each new one, or old entities would forget theirs.
_REPLAYS, _FEWEST_REPLAYED = 4, 20_000
_REPLAYED_WEIGHT = 0.3  # below 1, since old rows have had all the training that pays
_FRESH_SHARE = 0.25


@dataclass(frozen=True)
class Replay:
    """An entity or a relation is *fresh* if a good share of its arcs are new. It is learned again
    from all of them."""

    fresh_entities: np.ndarray  # rows
    fresh_relations: np.ndarray
    is_always_taken: np.ndarray  # by arc
    queries: np.ndarray  # uint64, by arc
    share: float  # of the other arcs' queries, in one epoch
    key: int

    @classmethod
    def of(cls, facts: Facts, new: Facts, key: int) -> "Replay":
        heads = arc_heads(facts)
        is_new = new.has(heads, facts.relations, facts.ends)
        entities = _are_fresh(heads, is_new, facts.num_entities)
        relations = _are_fresh(facts.relations, is_new, facts.num_relations)
        always = is_new | entities[heads] | entities[facts.ends] | relations[facts.relations]
        queries = pair_keys(heads, facts.relations).astype(np.uint64)
        share = min(1, max(_REPLAYS * len(new.ends), _FEWEST_REPLAYED) / len(heads))
        return cls(np.flatnonzero(entities), np.flatnonzero(relations), always, queries, share, key)

    @property
    def fresh_weight(self) -> float:
        """Of an arc that is always taken."""
        return self.share * _REPLAYED_WEIGHT

    def weights(self, epoch: int) -> np.ndarray:
        """A `Choice`. A query's old answers are taken together, since they compete in its loss."""
        is_replayed = draws(self.queries, stream_key(self.key, "replay", epoch)) < self.share
        weights = is_replayed * np.float32(_REPLAYED_WEIGHT)
        weights[self.is_always_taken] = self.fresh_weight
        return np.asarray(weights)


def _are_fresh(owners: np.ndarray, is_new: np.ndarray, count: int) -> np.ndarray:
    """By entity or by relation. `owners` has that of each arc."""
    new, every = (np.bincount(each, minlength=count) for each in (owners[is_new], owners))
    return np.asarray(new > _FRESH_SHARE * every)
