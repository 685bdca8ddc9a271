import numpy as np

STRIP_COLUMNS: int

class Smoother:
    def __init__(
        self,
        offsets: np.ndarray,
        neighbors: np.ndarray,
        weights: np.ndarray | None,
        own_weight: float,
        simd: str,
        threads: int,
        /,
    ) -> None: ...
    def step(
        self, strip: np.ndarray, mean_factor: float, add: np.ndarray, add_factor: float, /
    ) -> np.ndarray: ...
