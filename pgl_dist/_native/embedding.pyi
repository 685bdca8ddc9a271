from collections.abc import Iterable

import numpy as np

class TileKernel:
    def __init__(
        self,
        tables: list[list[np.ndarray]],
        rate_scales: list[np.ndarray | None],
        bounds: list[int],
        first_column: int,
        walk: int,
        negatives: int,
        usual: np.ndarray,
        shapes: Iterable[np.ndarray],
        optimizer: str,
        step_cap: float,
        free_mass: float,
        beta1: float,
        beta2: float,
        epsilon: float,
        simd: str,
        threads: int,
    ) -> None: ...
    @property
    def values_per_tile(self) -> int: ...
    def train_lock_free(
        self, nodes: np.ndarray, shapes: np.ndarray, rates: np.ndarray, keys: np.ndarray, /
    ) -> float: ...
    def score(self, nodes: np.ndarray, shapes: np.ndarray, values: np.ndarray) -> None: ...
    def weigh(self, parts: np.ndarray, begin: int, end: int, values: np.ndarray) -> float: ...
    def update(self, values: np.ndarray, rate: float, key: int) -> None: ...

def number_rows(nodes: np.ndarray, /) -> tuple[np.ndarray, np.ndarray]: ...
def fill_uniform(
    values: np.ndarray, first_row: int, first_column: int, range: float, key: int, threads: int
) -> None: ...
