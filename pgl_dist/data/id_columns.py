"""Collects columns of ids piece by piece. Only the distinct ids need to stay in memory."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from pgl_dist._native.graph import IdPool, gather
from pgl_dist.data.raw import coded
from pgl_dist.devices.host import default_threads
from pgl_dist.graph.arrow import from_numbers, from_utf8, held_values, to_numbers, to_utf8
from pgl_dist.storage.chunks import chunks, row_runs
from pgl_dist.storage.spool import Spool, spooled

_MANY_CODES = 1 << 17  # fewer are stored sooner than a thread starts


class IdColumns:
    """Columns that share one dictionary. A scanner that fills a `pool` itself may give it."""

    def __init__(self, columns: int, pool: IdPool | None = None) -> None:
        self._pool, self._threads = pool or IdPool(1), default_threads()
        self._drafts = [Spool(np.int32) for _ in range(columns)]

    def append(self, columns: Sequence[pa.Array]) -> None:
        """Each holds integers or text, or is a dictionary, all of whose values then count."""
        tables: list[np.ndarray] = []  # the codes of each column's held values
        for k, column in enumerate(columns):
            values = held_values(column)
            if k and values is not column and values.equals(held_values(columns[k - 1])):
                tables.append(tables[-1])
            else:
                tables.append(self._code(values))
        for run in row_runs(len(columns[0]) if columns else 0, 4):
            pairs = zip(columns, tables, strict=True)
            self._store([self._codes_of(column, table, run) for column, table in pairs])

    def drain(self) -> None:
        """Takes what the scanner has added since the last call."""
        self._store(self._pool.take())

    def finish(self) -> list[pa.Array]:
        """The columns, as dictionaries."""
        integers, ends, text = self._pool.finish()
        values = from_numbers(integers)
        if len(ends):
            texts = from_utf8(np.concatenate([[0], ends]), text)
            values = pa.concat_arrays([values.cast(texts.type), texts]) if len(integers) else texts
        return [coded(self._ranks(drafts.array()), values) for drafts in self._drafts]

    def _code(self, ids: pa.Array) -> np.ndarray:
        if pa.types.is_signed_integer(ids.type):
            self._pool.add_integers(to_numbers(ids).astype(np.int64, copy=False), self._threads)
        else:
            self._pool.add_texts(*to_utf8(ids), self._threads)
        return self._pool.take()[0]

    def _codes_of(self, column: pa.Array, table: np.ndarray, run: slice) -> np.ndarray:
        if not pa.types.is_dictionary(column.type):
            return table[run]
        places = to_numbers(column.indices[run]).astype(np.int32, copy=False)
        return gather(table, places, self._threads)

    def _store(self, codes: list[np.ndarray]) -> None:
        """Each column has a spool of its own, so they are written at once."""
        columns = list(zip(self._drafts, codes, strict=True))
        if self._threads == 1 or len(codes) < 2 or len(codes[0]) < _MANY_CODES:
            for drafts, some in columns:
                drafts.append(some)
            return
        with ThreadPoolExecutor(self._threads - 1) as pool:
            writes = [pool.submit(drafts.append, some) for drafts, some in columns[1:]]
            self._drafts[0].append(codes[0])
        for write in writes:
            write.result()

    def _ranks(self, drafts: np.ndarray) -> np.ndarray:
        """Drafts in memory are overwritten. Spilled ones are read-only, and get a new spool."""

        def ranked(some: np.ndarray) -> np.ndarray:
            ranks = some if some.flags.writeable else np.empty_like(some)
            self._pool.rank(some, ranks, self._threads)
            return ranks

        if self._pool.drafts_are_ranks:
            return drafts
        if drafts.flags.writeable:
            return ranked(drafts)
        return spooled(map(ranked, chunks(drafts)), np.int32)
