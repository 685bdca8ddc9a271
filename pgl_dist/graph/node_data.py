"""What a graph may know about its nodes, by row."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.errors import UserError


@dataclass(frozen=True)
class Labels:
    """What is known about each node, in one of three forms.

    - One class a node: `values` is int32 [nodes], a place in `classes` or -1 for none.
    - `multi_label`: `values` is bool [nodes, classes].
    - `numeric`: `values` is float32 [nodes, targets] with NaN for none, and `classes` names the
      targets. A node is labelled if it has all of them.

    Example: `Labels(np.array([1, -1], np.int32), ("cat", "dog"))` says that row 0 is a dog.
    """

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
        """Whether a node may have several classes."""
        return self.values.ndim == 2 and not self.numeric

    @property
    def numeric(self) -> bool:
        """Whether these are the targets of a regression."""
        return self.values.dtype.kind == "f"

    def labelled_rows(self) -> np.ndarray:
        """The rows that have a label, ascending."""
        if self.numeric:
            return np.flatnonzero(~np.isnan(self.values).any(axis=1))
        return np.flatnonzero(self.values.any(axis=1) if self.multi_label else self.values >= 0)

    def indicators(self, rows: np.ndarray) -> np.ndarray:
        """bool [len(rows), classes]: the classes of each of the `rows`."""
        if self.numeric:
            raise UserError("The labels are numeric targets, and this needs classes.")
        values = self.values[rows]
        return values if self.multi_label else values[:, None] == np.arange(len(self.classes))


@dataclass(frozen=True)
class NodeTypes:
    """The type of each node of a typed graph.

    Attributes:
        values: int32 [nodes], places in `names`. They ascend with the rows.
        names: The types.

    Example:
        >>> graph.types.names[graph.types.values[row]]
    """

    values: np.ndarray
    names: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    """Which nodes train, validate and test.

    Attributes:
        train: int32 rows, ascending.
        valid: Likewise. It may be empty.
        test: Likewise. It may be empty.

    Example:
        >>> list(graph.ids.take(graph.split.test))
    """

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray
