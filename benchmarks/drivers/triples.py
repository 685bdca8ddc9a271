"""What the drivers of knowledge graph peers share. It needs only NumPy.

A driver reads numbered `head relation tail` rows. Now and then it saves its ComplEx vectors, for
the benchmark to rank with: `entities`, and `relations`, where each relation's inverse follows it.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

_SNAPSHOTS = 4  # at an eighth of the time, a quarter, a half and all of it


class PeerJob:
    def __init__(self) -> None:
        parser = argparse.ArgumentParser()
        parser.add_argument("triples", type=Path)
        parser.add_argument("entities", type=int)
        parser.add_argument("relations", type=int)
        parser.add_argument("seconds", type=float)
        parser.add_argument("threads", type=int)
        parser.add_argument("settings", type=json.loads)
        parser.add_argument("output", type=Path)
        self.options = parser.parse_args()
        self._due = [self.options.seconds / 2**k for k in reversed(range(_SNAPSHOTS))]
        self._began = time.perf_counter()

    def start(self) -> None:
        """The peer's time leaves out its imports and its loading."""
        self._began = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def is_due(self) -> bool:
        return bool(self._due) and self.seconds >= self._due[0]

    @property
    def is_over(self) -> bool:
        return not self._due

    def save(self, entities: np.ndarray, forward: np.ndarray, back: np.ndarray) -> None:
        seconds = self.seconds
        relations = np.stack([forward, back], axis=1).reshape(-1, forward.shape[1])
        path = self.options.output / f"{seconds:08.1f}.npz"
        np.savez(path, seconds=seconds, entities=entities, relations=relations)
        self._due = [due for due in self._due if due > seconds]
