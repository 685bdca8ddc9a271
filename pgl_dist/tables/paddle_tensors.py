"""Tables in Paddle's tensors, which is where a static program needs them on a GPU."""

from typing import Any

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.storage.chunks import ALL
from pgl_dist.tables.store import TableStore

paddle = import_paddle()


class PaddleTables(TableStore[Any]):
    """They are made on the device that Paddle is using."""

    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        numbers = self._numbers(rows)
        if not len(numbers):
            return np.empty((0, self.width_of(name)), np.float32)[:, columns]
        whole_rows = paddle.gather(self.arrays[name], paddle.to_tensor(numbers))
        begin, end, _ = columns.indices(self.width_of(name))
        if begin == end:
            return np.empty((len(numbers), 0), np.float32)
        return np.asarray(paddle.slice(whole_rows, [1], [begin], [end]).numpy())

    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        numbers = self._numbers(rows)
        if not len(numbers):
            return
        if values.shape[1] < self.width_of(name):
            given, values = values, np.array(self.read_rows(name, numbers))
            values[:, columns] = given
        updates = paddle.to_tensor(np.ascontiguousarray(values, np.float32))
        paddle.scatter_(self.arrays[name], paddle.to_tensor(numbers), updates)

    def _numbers(self, rows: slice | np.ndarray) -> np.ndarray:
        """int64, since Paddle multiplies a row by the width in the index's own type."""
        if isinstance(rows, slice):
            return np.arange(*rows.indices(self.num_rows), dtype=np.int64)
        return rows.astype(np.int64)

    def _zeros(self, columns: int, dtype: np.dtype[Any]) -> Any:
        return paddle.zeros([self.num_rows, columns], dtype.name)
