import numpy as np

class Panels:
    def __init__(
        self, targets: np.ndarray, bias: np.ndarray, simd: str, threads: int, /
    ) -> None: ...

class SparseRows:
    def dense(self, row: int, length: int, /) -> np.ndarray: ...
    def at(self, rows: np.ndarray, items: np.ndarray, /) -> np.ndarray: ...

class TopLists:
    def __init__(self, top: int, offsets: np.ndarray, excluded: np.ndarray, /) -> None: ...
    def offer_products(
        self,
        sources: np.ndarray,
        targets: Panels,
        first: int,
        extra: SparseRows | None,
        threads: int,
        /,
    ) -> None: ...
    def best(self) -> tuple[np.ndarray, np.ndarray]: ...

class Neighborhoods:
    def __init__(
        self,
        offsets: np.ndarray,
        items: np.ndarray,
        user_scales: np.ndarray,
        item_scales: np.ndarray,
        users_are_items: bool,
        reach: tuple[int, int, int],
        /,
    ) -> None: ...
    def scores(
        self,
        offsets: np.ndarray,
        items: np.ndarray,
        strengths: np.ndarray,
        weights: np.ndarray,
        factors: np.ndarray,
        /,
    ) -> SparseRows: ...
    def terms(
        self, offsets: np.ndarray, items: np.ndarray, strengths: np.ndarray, wanted: np.ndarray, /
    ) -> np.ndarray: ...

def smooth_ndcg(
    terms: np.ndarray,
    log_degrees: np.ndarray,
    filled: np.ndarray,
    gains: np.ndarray,
    constants: np.ndarray,
    hops: int,
    bands: int,
    softness: float,
    cut: float,
    simd: str,
    threads: int,
    /,
) -> np.ndarray: ...
