from collections.abc import Callable

import numpy as np

class RowBuilder:
    bytes: int  # that building all rows at once takes
    rows_built: int
    offsets: np.ndarray  # of the rows that are built
    loops: int
    def __init__(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        nodes: int,
        directed: bool,
        run_bytes: int,
        threads: int,
        /,
    ) -> None: ...
    # Each gives the neighbours and the weights of the next rows.
    def build_all(self) -> tuple[np.ndarray, np.ndarray | None]: ...
    def build_run(self) -> tuple[np.ndarray, np.ndarray | None]: ...

# The offsets and the bytes of the distinct texts in order, and each text's place among them.
def sort_texts(
    offsets: np.ndarray, data: np.ndarray, threads: int, /
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

# How many bytes it has read: whole blocks of ASCII lines, up to the first other block.
def read_ascii(file: int, offset: int, buffer: np.ndarray, block: int, threads: int, /) -> int: ...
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
    def add_integers(self, integers: np.ndarray, threads: int, /) -> None: ...
    def add_texts(self, offsets: np.ndarray, data: np.ndarray, threads: int, /) -> None: ...
    def take(self) -> list[np.ndarray]: ...
    # The integers, and the ends and bytes of the texts.
    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def rank(self, drafts: np.ndarray, ranks: np.ndarray, threads: int, /) -> None: ...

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
    # The bytes of the unfinished row that it keeps.
    def feed(self, block: bytes | memoryview, last: bool, /) -> int: ...
    def take_numbers(self) -> np.ndarray: ...
