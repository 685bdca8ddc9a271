from collections.abc import Sequence

import numpy as np

_Dropout = tuple[float, int, np.ndarray] | None

class Adjacency:
    def __init__(
        self,
        offsets: np.ndarray,
        sources: np.ndarray,
        weights: np.ndarray | None,
        num_sources: int,
        /,
    ) -> None: ...
    def reversed(self, with_order: bool, /) -> tuple[Adjacency, np.ndarray | None]: ...
    def restricted(
        self, numbers: np.ndarray, outer_factor: float, /
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]: ...
    def totals(self) -> np.ndarray: ...

class Kernels:
    def __init__(self, simd_path: str, threads: int, /) -> None: ...
    def sum(
        self,
        adjacency: Adjacency,
        x: np.ndarray,
        x_rows: np.ndarray | None,
        source_factor: np.ndarray | None,
        destination_factor: np.ndarray | None,
        self_factor: np.ndarray | None,
        addend: np.ndarray | None,
        own: np.ndarray | None,
        out: np.ndarray,
        /,
    ) -> None: ...
    def maximum(self, adjacency: Adjacency, x: np.ndarray, out: np.ndarray, /) -> np.ndarray: ...
    def maximum_back(
        self, adjacency: Adjacency, winners: np.ndarray, gradient: np.ndarray, out: np.ndarray, /
    ) -> None: ...
    def summarize(
        self,
        offsets: np.ndarray,
        weights: np.ndarray,
        decay: float,
        epsilon: float,
        x: np.ndarray,
        out: np.ndarray,
        /,
    ) -> None: ...
    def summarize_back(
        self,
        offsets: np.ndarray,
        weights: np.ndarray,
        decay: float,
        epsilon: float,
        x: np.ndarray,
        out: np.ndarray,
        gradient: np.ndarray,
        to_x: np.ndarray,
        /,
    ) -> None: ...
    def product(
        self,
        a: np.ndarray,
        b: np.ndarray,
        transposed: bool,
        addend: np.ndarray | None,
        bias: np.ndarray | None,
        relu: bool,
        dropout: _Dropout,
        out: np.ndarray,
        /,
    ) -> None: ...
    def outer_sum(self, a: np.ndarray, b: np.ndarray, out: np.ndarray, /) -> None: ...
    def activate(
        self,
        x: np.ndarray,
        bias: np.ndarray | None,
        relu: bool,
        dropout: _Dropout,
        out: np.ndarray,
        /,
    ) -> None: ...
    def drop_each(self, x: np.ndarray, dropout: _Dropout, out: np.ndarray, /) -> None: ...
    def gate(
        self,
        gradient: np.ndarray,
        result: np.ndarray,
        scale: float,
        out: np.ndarray,
        sums: np.ndarray,
        /,
    ) -> None: ...
    def column_sums(self, x: np.ndarray, sums: np.ndarray, /) -> None: ...
    def attend(
        self,
        adjacency: Adjacency,
        values: np.ndarray,
        scores: np.ndarray,
        shares: np.ndarray,
        dropout: _Dropout,
        out: np.ndarray,
        /,
    ) -> None: ...
    def attend_back(
        self,
        adjacency: Adjacency,
        values: np.ndarray,
        scores: np.ndarray,
        shares: np.ndarray,
        dropout: _Dropout,
        reversed: Adjacency,
        order: np.ndarray,
        gradient: np.ndarray,
        to_values: np.ndarray,
        to_scores: np.ndarray,
        /,
    ) -> None: ...
    def normalize(
        self,
        x: np.ndarray,
        gain: np.ndarray,
        normal: np.ndarray,
        inverse_std: np.ndarray,
        out: np.ndarray,
        /,
    ) -> None: ...
    def normalize_back(
        self,
        gradient: np.ndarray,
        gain: np.ndarray,
        normal: np.ndarray,
        inverse_std: np.ndarray,
        out: np.ndarray,
        to_gain: np.ndarray,
        /,
    ) -> None: ...
    def cross_entropy(
        self, logits: np.ndarray, labels: np.ndarray, scale: float, gradient: np.ndarray, /
    ) -> list[float]: ...
    def adam(
        self,
        step: Sequence[float],
        gradient: np.ndarray,
        value: np.ndarray,
        mean: np.ndarray,
        square: np.ndarray,
        /,
    ) -> None: ...
