import numpy as np

class Sampler:
    def __init__(
        self, offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray | None, /
    ) -> None: ...
    def sample(
        self, lists: np.ndarray, items: np.ndarray, fan_out: int, key: int, threads: int, /
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]: ...

def number_rows(
    first: np.ndarray, rest: np.ndarray, nodes: int, /
) -> tuple[np.ndarray, np.ndarray]: ...
def drop_pairs(
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray | None,
    rows: np.ndarray,
    pairs: np.ndarray,
) -> None: ...
def shuffled(size: int, start: int, stop: int, key: int, /) -> np.ndarray: ...
def pair_loss(
    vectors: np.ndarray, sources: np.ndarray, others: np.ndarray, scale: float, /
) -> tuple[float, float, np.ndarray]: ...
