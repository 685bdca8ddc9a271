import numpy as np

class Walker:
    def __init__(
        self,
        offsets: np.ndarray,
        neighbors: np.ndarray,
        weights: np.ndarray | None,
        threads: int,
        /,
    ) -> None: ...
    def walk(
        self, starts: np.ndarray, items: np.ndarray, length: int, key: int, /
    ) -> np.ndarray: ...
    def walk_in_hand(
        self,
        starts: np.ndarray,
        items: np.ndarray,
        length: int,
        key: int,
        slots: np.ndarray,
        shift: int,
        most_passes: int,
        /,
    ) -> np.ndarray: ...
    def alias(self) -> np.ndarray: ...

class BiasedWalker:
    def __init__(
        self,
        offsets: np.ndarray,
        neighbors: np.ndarray,
        weights: np.ndarray | None,
        p: float,
        q: float,
        threads: int,
        /,
    ) -> None: ...
    def walk(
        self, starts: np.ndarray, items: np.ndarray, length: int, key: int, /
    ) -> np.ndarray: ...
    def alias(self) -> np.ndarray: ...

class TypedWalker:
    def __init__(
        self,
        offsets: np.ndarray,
        neighbors: np.ndarray,
        weights: np.ndarray | None,
        bounds: list[int],
        threads: int,
        /,
    ) -> None: ...
    def walk(
        self, starts: np.ndarray, items: np.ndarray, length: int, key: int, cycle: list[int], /
    ) -> np.ndarray: ...
    def alias(self) -> np.ndarray: ...

class Distribution:
    def __init__(self, size: int, /) -> None: ...
    @staticmethod
    def weighted(weights: np.ndarray, /) -> Distribution: ...
    def draw(self, items: np.ndarray, each: int, key: int, /) -> np.ndarray: ...
    def alias(self) -> np.ndarray: ...

class HeldDistribution:
    def __init__(self, weights: np.ndarray, shift: int, threads: int, /) -> None: ...
    def draw(
        self, by_slot: Distribution, chunks: np.ndarray, items: np.ndarray, each: int, key: int, /
    ) -> np.ndarray: ...
    def alias(self) -> np.ndarray: ...
