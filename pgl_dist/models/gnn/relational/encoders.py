"""Turns sampled rows into a model's input. Every scale is fitted on the training period."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgl_dist.data.related.load import training_rows
from pgl_dist.graph.sets import NodeSet, Sets
from pgl_dist.models.gnn.buffers import empty_floats
from pgl_dist.models.gnn.features.fit import normal_scores
from pgl_dist.models.gnn.neighbor_sum import Arcs, NeighborSum
from pgl_dist.models.gnn.ops.interface import Runs
from pgl_dist.sampling.temporal import Drawn

SCALES_FORMAT = 1
Scales = dict[str, Any]  # JSON: a curve or a number, by the name of what it scales
_FITTED_ROWS = 200_000
_LINEAR_RANGE = 6.0  # in standard deviations
_GRID = 4096
_DAY = 86_400
_CYCLES = (_DAY, 7 * _DAY)


@dataclass(frozen=True)
class Encoded:
    """A `Drawn`, as a model takes it."""

    numbers: np.ndarray  # float32 [rows, columns]
    categories: NeighborSum  # sums a vector for each of a row's categories
    runs: Runs
    below: list["Encoded"]

    def walk(self) -> Iterator["Encoded"]:
        yield self
        for each in self.below:
            yield from each.walk()


class _Table:
    """All that does not depend on a target's time. One more row, all blank, serves the row -1."""

    def __init__(self, nodes: NodeSet, scales: Scales) -> None:
        self.dates: list[tuple[str, np.ndarray]] = []
        self.sizes: list[int] = []  # the codes of each column of categories
        self.number_names: list[str] = []
        self.code_names: list[str] = []
        numbers, codes = [], []
        for column, values in zip(nodes.columns, nodes.values, strict=True):
            scale = scales.get(f"{nodes.name}.{column.name}")
            if column.kind == "category":
                codes.append(np.append(values + 1, np.int32(0)))
                self.sizes.append(len(column.categories) + 2)
                self.code_names.append(column.name)
            elif scale is None:
                self.dates.append((column.name, np.append(values, np.nan)))
            else:
                scaled = _scaled(np.append(values, np.nan), scale)
                numbers += scaled
                self.number_names += [column.name] * len(scaled)
        self.numbers = _side_by_side(numbers, nodes.size + 1, np.float32)
        self.codes = _side_by_side(codes, nodes.size + 1, np.int32)


class _AgeCurve:
    """A curve of quantiles, looked up on a grid of logarithms, which is faster than a search."""

    def __init__(self, knots: list[float], scores: list[float]) -> None:
        self._floor = knots[-1] * 1e-6 or 1.0  # gives an age of 0 a logarithm
        self._low, high = np.log(np.add([knots[0], knots[-1]], self._floor))
        self._step = max(high - self._low, 1e-9) / (_GRID - 1)
        ages = np.exp(self._low + self._step * np.arange(_GRID)) - self._floor
        self._scores = np.append(np.interp(ages, knots, scores), 0).astype(np.float32)

    def __call__(self, ages: np.ndarray) -> np.ndarray:
        """0 for NaN."""
        places = ((np.log(ages + self._floor) - self._low) / self._step + 0.5).clip(0, _GRID - 1)
        return self._scores.take(np.fmin(places, _GRID).astype(np.intp))


class Encoder:
    """Scales that depend on the sampled rows are fitted by the first batch that needs them."""

    def __init__(self, sets: Sets, scales: Scales, hidden: Collection[str]) -> None:
        """A target does not see the `hidden` columns of its own row."""
        self._sets, self.scales, self._hidden = sets, scales, hidden
        self._curves: dict[str, _AgeCurve] = {}
        self._tables = {name: _Table(nodes, scales) for name, nodes in sets.nodes.items()}

    def encode(self, root: Drawn) -> Encoded:
        return self._encode(root, root, "rows")

    def own_columns(self, root: Drawn) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and the codes of the targets' own rows alone."""
        numbers, codes, _ = self._member(root, 0, "rows", True)
        count = len(root.owners)
        return _side_by_side(numbers, count, np.float32), codes

    def _encode(self, drawn: Drawn, root: Drawn, path: str) -> Encoded:
        count, members = len(drawn.owners), drawn.branch.members
        numbers, codes, size = [], [], 0
        for place, member in enumerate(members):
            own, own_codes, sizes = self._member(drawn, place, path, drawn is root and not place)
            numbers += own
            codes.append(own_codes + (size + np.cumsum([0, *sizes])[:-1]).astype(np.int32))
            size += sum(sizes)
            rows = drawn.rows[place]
            if place and self._sets.nodes[member.table].listed:
                numbers.append(rows >= 0)
            # Whether it is the target's row or one that it links to, as an edge's other end is.
            for other, theirs in zip(root.branch.members, root.rows, strict=True):
                if place and drawn is not root and other.table == member.table:
                    numbers.append((rows == theirs.take(drawn.owners)) & (rows >= 0))
        if drawn is root:
            numbers += self._calendar(root.times)
        else:
            numbers.append(np.log1p(drawn.chosen.places, dtype=np.float32) / 2 - 1)
        for number, counts in enumerate(each.chosen.counts for each in drawn.below):
            logs = np.log1p(counts, dtype=np.float32)
            shift, scale = self._moments(f"{path} count {number}", logs)
            numbers += [(logs - shift) / scale, counts == 0]
        joined = _side_by_side(codes, count, np.int32)
        offsets = np.arange(count + 1) * joined.shape[1]
        return Encoded(
            _side_by_side(numbers or [np.zeros(count)], count, np.float32),
            _picking(offsets, joined.ravel(), size),
            Runs(drawn.chosen.offsets, drawn.chosen.weights),
            [self._encode(each, root, f"{path}/{k}") for k, each in enumerate(drawn.below)],
        )

    def _member(
        self, drawn: Drawn, place: int, path: str, is_target: bool
    ) -> tuple[list[np.ndarray], np.ndarray, list[int]]:
        """One table's columns of numbers, its codes, and how many codes each column has."""
        name, rows = drawn.branch.members[place].table, drawn.rows[place]
        table, hidden = self._tables[name], self._hidden if is_target else ()
        values, codes, sizes = table.numbers.take(rows, 0), table.codes.take(rows, 0), table.sizes
        if hidden:
            values = values[:, [k for k, n in enumerate(table.number_names) if n not in hidden]]
            shown = [k for k, n in enumerate(table.code_names) if n not in hidden]
            codes, sizes = codes[:, shown], [sizes[k] for k in shown]
        numbers = [values]
        if name in self.scales["timed"]:
            ages = np.where(rows >= 0, drawn.ages[place], np.nan)
            numbers.append(self._by_curve(f"{path} {place} age", ages))
        for column, dates in table.dates:
            if column not in hidden:
                ages = drawn.times - dates.take(rows)
                ages[ages <= 0] = np.nan  # what has not happened yet is blank
                numbers += [self._by_curve(f"{path} {place}.{column}", ages), np.isnan(ages)]
        return numbers, codes, sizes

    def _calendar(self, times: np.ndarray) -> list[np.ndarray]:
        """The time of the day and of the week, for targets that come at all hours."""
        if "cycles" not in self.scales:
            are_events = self._sets.dated and len(np.unique(times % _DAY // 3600)) > 6
            self.scales["cycles"] = [c for c in _CYCLES if are_events and np.ptp(times) > 2 * c]
        angles = [times % cycle * (2 * np.pi / cycle) for cycle in self.scales["cycles"]]
        return [wave(angle) for angle in angles for wave in (np.sin, np.cos)]

    def _by_curve(self, name: str, ages: np.ndarray) -> np.ndarray:
        if name not in self.scales:
            known = ages[np.isfinite(ages)]
            self.scales[name] = normal_scores(known if len(known) else np.zeros(1))
        if name not in self._curves:
            self._curves[name] = _AgeCurve(*self.scales[name])
        return self._curves[name](ages)

    def _moments(self, name: str, values: np.ndarray) -> list[float]:
        if name not in self.scales:
            values = values if len(values) else np.zeros(1)
            self.scales[name] = [float(values.mean()), max(float(values.std()), 0.5)]
        return list(self.scales[name])


def fit_columns(sets: Sets, train: np.ndarray) -> Scales:
    """The scales of the tables' numbers. Dates count as numbers only where nothing has a time."""
    timed = [name for name, nodes in sets.nodes.items() if nodes.times is not None]
    scales: Scales = {"timed": timed}
    for name, nodes in sets.nodes.items():
        rows = training_rows(nodes, sets.targets, train)
        rows = rows[:: 1 + len(rows) // _FITTED_ROWS]
        for column, values in zip(nodes.columns, nodes.values, strict=True):
            if column.kind == "number" or (column.kind == "date" and not sets.dated):
                scales[f"{name}.{column.name}"] = _fit_numbers(values[rows].astype(np.float64))
    return scales


def _fit_numbers(values: np.ndarray) -> dict[str, Any]:
    known = values[~np.isnan(values)]
    known = known if len(known) else np.zeros(1)
    knots, scores = normal_scores(known)
    moments = [float(known.mean()), float(known.std())] if len(knots) > 2 else None
    return {
        "knots": knots,
        "scores": scores,
        "moments": moments,
        "blanks": len(known) < len(values),
    }


def _scaled(values: np.ndarray, scale: dict[str, Any]) -> list[np.ndarray]:
    """Ranks tame a long tail. Beside them the plain values keep sums and differences."""
    blank = np.isnan(values)
    columns = [np.interp(values, scale["knots"], scale["scores"]).astype(np.float32)]
    if scale["moments"]:
        mean, deviation = scale["moments"]
        plain = ((values - mean) / deviation).clip(-_LINEAR_RANGE, _LINEAR_RANGE)
        columns.append(plain.astype(np.float32))
    for column in columns:
        column[blank] = 0
    blank[-1] = False  # a row that is not there has a mark of its own
    return [*columns, blank] if scale["blanks"] else columns


def _picking(offsets: np.ndarray, sources: np.ndarray, size: int) -> NeighborSum:
    """Sums the rows that `sources` name, of a matrix that has `size`."""
    ones = np.ones(len(offsets) - 1, np.float32)
    return NeighborSum(Arcs(offsets, sources, None, size), None, ones, None)


def _side_by_side(columns: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    """Each of `columns` is one column, or a matrix of several."""
    pieces = [each[:, None] if each.ndim == 1 else each for each in columns]
    width = sum(piece.shape[1] for piece in pieces)
    out: np.ndarray = empty_floats(rows, width).view(dtype)
    return np.concatenate(pieces, axis=1, out=out, casting="unsafe") if width else out
