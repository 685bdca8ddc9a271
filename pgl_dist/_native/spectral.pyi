import numpy as np

class Csr:
    def __init__(
        self, offsets: np.ndarray, indices: np.ndarray, values: np.ndarray | None, columns: int, /
    ) -> None: ...
    def multiply(
        self,
        dense: np.ndarray,
        out: np.ndarray,
        row_scales: np.ndarray | None,
        diagonal: float,
        factor: float,
        add: np.ndarray | None,
        add_factor: float,
        simd: str,
        threads: int,
    ) -> None: ...
