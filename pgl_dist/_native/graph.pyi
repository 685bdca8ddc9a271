import numpy as np

def build_csr(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    nodes: int,
    directed: bool,
    threads: int,
    /,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]: ...
def count_loops(offsets: np.ndarray, neighbors: np.ndarray, /) -> int: ...
def simd_paths() -> list[str]: ...
