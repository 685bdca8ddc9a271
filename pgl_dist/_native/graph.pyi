from collections.abc import Callable, Iterable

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

class TableForm:
    def __init__(
        self,
        separator: str,
        roles: str,
        ragged: bool,
        comment: str,
        marked_ids: bool,
        decimal: str,
        header: list[str],
        longest_id: int,
    ) -> None: ...

# The codes of each column, the integers, and the ends and bytes of the texts.
_Pool = tuple[list[np.ndarray], np.ndarray, np.ndarray, bytes]

def split_rows(
    text: bytes, separator: str, last: bool, limit: int, /
) -> list[tuple[int, str, list[str]]]: ...

# Raises BufferError, with the line's number, for a line that is too long.
def scan_table(
    blocks: Iterable[bytes],
    form: TableForm,
    first_line: int,
    longest_line: int,
    mend: Callable[[int, str, list[str]], list[str] | None],
    /,
) -> tuple[_Pool, _Pool, _Pool, np.ndarray, int, int]: ...
