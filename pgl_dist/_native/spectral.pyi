import numpy as np

class Csr:
    def __init__(
        self, offsets: np.ndarray, indices: np.ndarray, values: np.ndarray | None, columns: int, /
    ) -> None: ...
    # Fills `indices` and `values`, and returns the offsets.
    def renumber(
        self, new_rows: np.ndarray, indices: np.ndarray, values: np.ndarray | None, threads: int
    ) -> np.ndarray: ...
    # The three dense arrays are float32, or the bits of float16 as uint16.
    def multiply(
        self,
        dense: np.ndarray,
        out: np.ndarray,
        row_scales: np.ndarray | None,
        diagonal: float,
        factor: float,
        add: np.ndarray | None,
        add_factor: float,
        rounding_key: int,
        first_column: int,
        first_numbers: np.ndarray | None,
        simd: str,
        threads: int,
    ) -> None: ...

class RowMapper:
    def __init__(
        self, shift: np.ndarray, matrix: np.ndarray | None, parts: int, to_unit: bool, /
    ) -> None: ...
    # In place, on float32 strips that stand side by side.
    def apply(
        self, strips: list[np.ndarray], last_column: np.ndarray | None, simd: str
    ) -> None: ...

def in_tiny_components(
    offsets: np.ndarray, neighbors: np.ndarray, rows: np.ndarray, most_nodes: int, /
) -> np.ndarray: ...
