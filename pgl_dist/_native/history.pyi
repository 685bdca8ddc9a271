import numpy as np

class History:
    def __init__(
        self,
        children: np.ndarray,
        parents: np.ndarray,
        times: np.ndarray,
        num_parents: int,
        threads: int,
        /,
    ) -> None: ...
    def sample(
        self, parents: np.ndarray, times: np.ndarray, fan_out: int, threads: int, /
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
