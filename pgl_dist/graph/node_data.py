"""What a graph may know about its nodes, by row."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Labels:
    """`values` is int32 [nodes] with -1 for no label, or bool [nodes, classes] if multi-label."""

    values: np.ndarray
    classes: tuple[str, ...]

    @classmethod
    def from_pairs(cls, rows: np.ndarray, names: np.ndarray, num_nodes: int) -> "Labels":
        """From (row, class name) pairs. It is multi-label if any row has two classes."""
        classes, columns = np.unique(names.astype(str), return_inverse=True)
        return cls.from_codes(rows, columns, tuple(classes.tolist()), num_nodes)

    @classmethod
    def from_codes(
        cls, rows: np.ndarray, columns: np.ndarray, classes: tuple[str, ...], num_nodes: int
    ) -> "Labels":
        """As `from_pairs`, with each class given by its place in `classes`."""
        values = np.full(num_nodes, -1, np.int32)
        values[rows] = columns
        if (values[rows] != columns).any():
            values = np.zeros((num_nodes, len(classes)), bool)
            values[rows, columns] = True
        return cls(values, classes)

    @classmethod
    def numbered(cls, values: np.ndarray) -> "Labels":
        """For classes that have no names but 0, 1, 2 and so on."""
        count = values.shape[1] if values.ndim == 2 else int(values.max(initial=-1)) + 1
        dtype = bool if values.ndim == 2 else np.int32
        return cls(values.astype(dtype, copy=False), tuple(map(str, range(count))))

    @property
    def multi_label(self) -> bool:
        return self.values.ndim == 2

    def labelled_rows(self) -> np.ndarray:
        return np.flatnonzero(self.values.any(axis=1) if self.multi_label else self.values >= 0)

    def indicators(self, rows: np.ndarray) -> np.ndarray:
        """bool [len(rows), classes]."""
        values = self.values[rows]
        return values if self.multi_label else values[:, None] == np.arange(len(self.classes))


@dataclass(frozen=True)
class NodeTypes:
    """`names[values[row]]` is a node's type. Values are int32 and ascend with the rows."""

    values: np.ndarray
    names: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    """Rows for training, validation and testing, each ascending. The last two may be empty."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray
