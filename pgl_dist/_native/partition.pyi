from collections.abc import Callable

import numpy as np

def assign_greedily(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    train: np.ndarray,
    parts: int,
    hops: int,
    advance: Callable[[int], None],
    /,
) -> np.ndarray: ...
def reach(
    offsets: np.ndarray, neighbors: np.ndarray, rows: np.ndarray, hops: int, /
) -> np.ndarray: ...
