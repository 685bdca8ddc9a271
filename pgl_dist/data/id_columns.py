"""Collects columns of ids piece by piece. Only the distinct ids need to stay in memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pgl_dist._native.graph import IdPool, gather
from pgl_dist.data.raw import coded
from pgl_dist.devices.host import default_threads
from pgl_dist.graph.arrow import from_numbers, from_utf8, to_numbers, to_utf8
from pgl_dist.storage.chunks import chunks
from pgl_dist.storage.spool import Spool, spooled


class IdColumns:
    """Columns that share one dictionary. A scanner that fills a `pool` itself may give it."""

    def __init__(self, columns: int, pool: IdPool | None = None) -> None:
        self._pool, self._threads = pool or IdPool(1), default_threads()
        self._drafts = [Spool(np.int32) for _ in range(columns)]

    def append(self, columns: Sequence[pa.Array]) -> None:
        """Each holds integers or text, or is a dictionary, all of whose values then count."""
        dictionary, table = None, np.empty(0, np.int32)
        for drafts, column in zip(self._drafts, columns, strict=True):
            if not pa.types.is_dictionary(column.type):
                drafts.append(self._code(column))
                continue
            if dictionary is None or not column.dictionary.equals(dictionary):
                dictionary, table = column.dictionary, self._code(column.dictionary)
            for places in chunks(to_numbers(column.indices)):
                drafts.append(gather(table, places.astype(np.int32, copy=False), self._threads))

    def drain(self) -> None:
        """Takes what the scanner has added since the last call."""
        for drafts, codes in zip(self._drafts, self._pool.take(), strict=True):
            drafts.append(codes)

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
            self._pool.add_integers(0, to_numbers(ids).astype(np.int64, copy=False))
        else:
            self._pool.add_texts(0, *to_utf8(ids))
        return self._pool.take()[0]

    def _ranks(self, drafts: np.ndarray) -> np.ndarray:
        if self._pool.drafts_are_ranks:
            return drafts
        return spooled((self._pool.rank(some, self._threads) for some in chunks(drafts)), np.int32)
