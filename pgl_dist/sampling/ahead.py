"""Runs a sampler ahead of the step."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
_END: Any = object()


def ahead(items: Iterator[Item], depth: int = 2) -> Generator[Item, None, None]:
    """Yields `items`, while a thread makes up to `depth` more. It must not call a collective."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="sampler")
    try:
        pending = deque(pool.submit(next, items, _END) for _ in range(depth))
        while (item := pending.popleft().result()) is not _END:
            pending.append(pool.submit(next, items, _END))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
