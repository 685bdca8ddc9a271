import numpy as np

class TopLists:
    def __init__(self, top: int, offsets: np.ndarray, excluded: np.ndarray, /) -> None: ...
    def offer_products(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        bias: np.ndarray,
        first: int,
        simd: str,
        threads: int,
        /,
    ) -> None: ...
    def offer_scores(self, scores: np.ndarray, first: int, /) -> None: ...
    def best(self) -> tuple[np.ndarray, np.ndarray]: ...
