"""Sends rows to the ranks that own them, and brings back their answers."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.distributed.exchange import all_to_all, exchange_counts
from pgl_dist.distributed.group import Group
from pgl_dist.graph.features import Matrix, is_sparse
from pgl_dist.models.gnn.features.exchange import send_rows
from pgl_dist.models.gnn.node_rows import listed
from pgl_dist.partition.part import Part


def by_row(part: Part, values: np.ndarray, group: Group) -> np.ndarray:
    """From a number for each own node to one for each row of the graph, on every rank."""
    joined = np.zeros(part.num_nodes, values.dtype)
    joined[part.rows[: part.size]] = values
    group.all_reduce(joined)
    return joined


@dataclass(frozen=True)
class Request:
    """One rank's side of a round in which all ranks ask and answer."""

    group: Group
    places: np.ndarray  # where each answer that comes back belongs among the rows asked for
    asked: np.ndarray  # [ranks]: how many rows this rank asked of each
    owed: np.ndarray  # [ranks]: how many each asked of this one
    columns: np.ndarray  # the own columns to answer for, grouped by who asked

    def answer(self, values: np.ndarray) -> np.ndarray:
        """Takes a value for each of `columns`, and gives one for each of `places`."""
        return all_to_all(self.group, values, self.owed, self.asked)


class Router:
    def __init__(self, part: Part, group: Group) -> None:
        self.group, self._part = group, part
        numbers = np.arange(*part.starts[part.index : part.index + 2], dtype=np.int32)
        self.number_of = by_row(part, numbers, group)

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's owner, and its column there."""
        numbers = self.number_of.take(rows)
        owners = self._part.owners(numbers)
        return owners, (numbers - self._part.starts[owners]).astype(np.int32)

    def ask(self, owners: np.ndarray, columns: np.ndarray, *, own_too: bool) -> Request:
        group = self.group
        places = np.arange(len(owners)) if own_too else np.flatnonzero(owners != group.rank)
        places = places[np.argsort(owners[places].astype(np.int16), kind="stable")]
        asked = np.bincount(owners[places], minlength=group.size)
        owed = exchange_counts(group, asked)
        return Request(group, places, asked, owed, all_to_all(group, columns[places], asked, owed))


class OwnedRows:
    """A row for each node, held by the node's owner. All ranks must read together."""

    def __init__(self, array: Matrix, router: Router) -> None:
        self.array, self._router = array, router
        self.shape, self.dtype = (len(router.number_of), array.shape[1]), array.dtype

    def read(self, rows: slice | np.ndarray) -> Matrix:
        rows = listed(rows, self.shape[0])
        owners, columns = self._router.locate(rows)
        if is_sparse(self.array):
            request = self._router.ask(owners, columns, own_too=True)
            answers = self.array[request.columns]
            answers = send_rows(request.group, answers, request.owed, request.asked)
            return answers[np.argsort(request.places)]
        request = self._router.ask(owners, columns, own_too=False)
        remote = request.answer(self.array.take(request.columns, axis=0))
        columns[request.places] = 0  # so that one gather makes the result, with no second copy
        found = self.array.take(columns, axis=0)
        found[request.places] = remote
        return found

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.array[self._router.locate(rows)[1]] = values

    def seal(self) -> None:
        self._router.group.wait()
