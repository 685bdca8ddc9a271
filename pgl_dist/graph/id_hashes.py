"""Random numbers that follow from ids, so that a node or a pair keeps its part in any graph."""

import numpy as np

from pgl_dist.graph.arrow import to_utf8
from pgl_dist.graph.ids import NodeIds

_IDS_AT_ONCE = 1 << 16


def id_hashes(ids: NodeIds) -> np.ndarray:
    """uint64 by row. It depends on an id's text alone, and may never change: runs rely on it."""
    hashes = np.empty(len(ids), np.uint64)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        ends, letters = to_utf8(ids.text(start, start + _IDS_AT_ONCE))
        places = np.arange(len(letters)) - np.repeat(ends[:-1], np.diff(ends))
        sums = np.zeros(len(letters) + 1, np.uint64)
        np.cumsum(_mixed((places << 8 | letters).astype(np.uint64)), out=sums[1:])
        hashes[start : start + _IDS_AT_ONCE] = _mixed(np.diff(sums[ends]))
    return hashes


def pair_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """uint64, from the `id_hashes` of each pair's ends. It is the same either way round."""
    return _mixed(np.minimum(first, second)) + np.maximum(first, second)


def draws(hashes: np.ndarray, key: int) -> np.ndarray:
    """A uniform number in [0, 1) for each hash. `key` is from `stream_key`."""
    return np.asarray((_mixed(hashes ^ np.uint64(key)) >> np.uint64(11)) * 2.0**-53)


def _mixed(values: np.ndarray) -> np.ndarray:
    """A step of SplitMix64 (Steele, Lea and Flood, OOPSLA 2014)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values
