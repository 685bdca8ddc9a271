from collections.abc import Callable

import numpy as np

class RowBuilder:
    arcs: int  # before repeats are merged
    def __init__(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        nodes: int,
        directed: bool,
        threads: int,
        /,
    ) -> None: ...
    def run_end(self, begin: int, arcs: int, /) -> int: ...
    # The degrees, the neighbours and the weights of these rows.
    def build(
        self, begin: int, end: int, /
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]: ...

def gather(table: np.ndarray, places: np.ndarray, threads: int, /) -> np.ndarray: ...
def count_loops(offsets: np.ndarray, neighbors: np.ndarray, /) -> int: ...
def simd_paths() -> list[str]: ...

class TableForm:
    roles: str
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

def split_rows(
    text: bytes, separator: str, last: bool, limit: int, /
) -> list[tuple[int, str, list[str]]]: ...

class IdPool:
    drafts_are_ranks: bool
    def __init__(self, columns: int, /) -> None: ...
    def add_integers(self, column: int, integers: np.ndarray, /) -> None: ...
    def add_texts(self, column: int, offsets: np.ndarray, data: np.ndarray, /) -> None: ...
    def take(self) -> list[np.ndarray]: ...
    # The integers, and the ends and bytes of the texts.
    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def rank(self, drafts: np.ndarray, threads: int, /) -> np.ndarray: ...

class TableScanner:
    ids: IdPool
    texts: IdPool
    heads: IdPool
    line: int
    marked_rows: int
    comments: int
    def __init__(
        self,
        form: TableForm,
        first_line: int,
        threads: int,
        mend: Callable[[int, str, list[str]], list[str] | None],
        /,
    ) -> None: ...
    def feed(self, block: bytes, last: bool, /) -> int: ...
    def take_numbers(self) -> np.ndarray: ...
