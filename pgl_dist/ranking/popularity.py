"""What is popular lately. Age counts in later events, so the unit of time does not matter."""

import numpy as np

from pgl_dist.graph.graph import pair_keys
from pgl_dist.ranking.relation import Relation

_JUDGING_SHARE = 0.02  # of the events, the last ones, on which the half-life is chosen
_SHORTEST_HALF_LIFE = 4  # events


def has_times(relation: Relation) -> bool:
    records = relation.graph.records
    return records is not None and records.times is not None


def recent_popularity(relation: Relation) -> np.ndarray:
    """float32 by row: its sources, each faded by the age of its last event. Without times, by none.

    Of half-lives that fall by halves, it takes the one that best foretells the last events.
    """
    if not has_times(relation):
        return relation.popularity
    targets, times = _last_events(relation)
    nodes = relation.graph.num_nodes
    ends = np.searchsorted(times, times, "right")  # events of one time have one age

    def faded(count: int, half_life: float) -> np.ndarray:
        """Of the first `count` events."""
        return np.bincount(targets[:count], np.exp2((ends[:count] - count) / half_life), nodes)

    cut = int(np.searchsorted(times, times[int((1 - _JUDGING_SHARE) * (len(times) - 1))]))
    if not cut:
        return relation.popularity

    def fit(half_life: float) -> float:
        """The cosine with the last events' counts, which the head of a list decides."""
        counts = faded(cut, half_life)
        return float(counts[targets[cut:]].mean() / np.sqrt(np.square(counts).sum()))

    halves = cut / 2 ** np.arange((cut // _SHORTEST_HALF_LIFE).bit_length())
    return faded(len(times), max([np.inf, *halves[:14]], key=fit)).astype(np.float32)


def _last_events(relation: Relation) -> tuple[np.ndarray, np.ndarray]:
    """The target and the time of each pair's last event, in the order of time."""
    records = relation.own_graph.records
    assert records is not None and records.times is not None
    sources, targets, times = records.sources, records.targets, records.times
    if not relation.graph.directed:
        sources, targets = np.append(sources, targets), np.append(targets, sources)
        times = np.tile(times, 2)
    own = np.flatnonzero(relation.holds(sources, targets))
    newest_first = own[np.argsort(-times[own], kind="stable")]
    pairs = pair_keys(sources[newest_first], targets[newest_first])
    lasts = newest_first[np.sort(np.unique(pairs, return_index=True)[1])][::-1]
    return targets[lasts], times[lasts]
