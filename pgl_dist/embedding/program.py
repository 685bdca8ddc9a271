"""Builds the step as a static Paddle program of stock operators.

The gradient is written out: autodiff does not pass through a collective, and its gradient of a
table is dense. Every operator here is as large as the batch, never as large as a table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pgl_dist.distributed.fleet_group import all_reduce_in_program
from pgl_dist.distributed.runtime import import_paddle
from pgl_dist.embedding.rule import BETA1, BETA2, EPSILON, FREE_MASS, STEP_CAP, UpdateRule
from pgl_dist.embedding.tables import Table, Tables
from pgl_dist.sampling.tiles import TileLayout

paddle = import_paddle()

LOSS = "loss_sum"


@dataclass(frozen=True)
class _Side:
    """The centres or the contexts of a batch."""

    table: Table
    length: int  # positions in a tile
    rows: Any  # [distinct] rows of the table
    slots: Any  # [tiles * length] indices into `rows`
    ids: Any  # [tiles * length] rows of the table
    vectors: Any  # [tiles, length, width]


class StepProgram:
    """Make it in static mode. `arrays` holds what the scope must hold, by name.

    The feeds are `rate`, the tiles' `shapes`, each table's distinct rows as `TABLE.rows`, and
    each position's index among those as `centre.slots` and `context.slots`.
    """

    def __init__(self, tables: Tables, layout: TileLayout, rule: UpdateRule, ranks: int) -> None:
        self.main = paddle.static.Program()
        self.arrays: dict[str, np.ndarray] = {}
        self._variables: dict[str, Any] = {}
        self._tables, self._rule = tables, rule
        with paddle.static.program_guard(self.main, paddle.static.Program()):
            self._build(layout, ranks)

    def _build(self, layout: TileLayout, ranks: int) -> None:
        tables, walk = self._tables, layout.walk_len
        self._rate = paddle.static.data("rate", [1], "float32")
        shapes = _index_feed("shapes")
        rows = {table.name: _index_feed(f"{table.name}.rows") for table in tables.distinct}
        centre = self._side("centre", tables.node, walk, rows)
        context = self._side("context", tables.context, walk + layout.negatives, rows)

        # Contexts come first, so that the larger gradient needs no transpose.
        logits = paddle.matmul(context.vectors, centre.vectors, transpose_y=True)
        if ranks > 1:
            logits = all_reduce_in_program(logits)
        by_shape = np.stack([weights.T for weights in layout.all_weights()])
        weights = paddle.gather(self._persistable("shape_weights", by_shape), shapes)
        # A positive's loss is that of a negative with the opposite logit.
        signs = np.where(np.arange(context.length) < walk, -1, 1).astype(np.float32)
        sign = self._persistable("signs", np.repeat(signs[:, None], walk, axis=1))
        errors = logits * sign
        loss = (weights * paddle.nn.functional.softplus(errors)).sum().reshape([1])
        total = self._persistable(LOSS, np.zeros(1, np.float32))
        _add_rows(total, self._persistable("first", np.zeros(1, np.int32)), loss)

        # The loss's gradient, by logit and then by the vector at each position.
        slopes = weights * paddle.nn.functional.sigmoid(errors) * sign
        parts = [(centre, slopes.transpose([0, 2, 1]), context), (context, slopes, centre)]
        if self._rule.optimizer == "sgd":
            masses = [weights.sum(axis=1), weights.sum(axis=2)]
            self._damped_sgd(parts, masses)
        else:
            gradients = [(side, self._by_position(s, other)) for side, s, other in parts]
            for table in tables.distinct:
                own = [(side, gradient) for side, gradient in gradients if side.table is table]
                update = self._adagrad if self._rule.optimizer == "adagrad" else self._adam
                step = update(table, rows[table.name], _sum_by_row(own, [tables.width]))
                step = self._paced(table, rows[table.name], step)
                _add_rows(self._values(table), rows[table.name], step)

    def _persistable(self, name: str, array: np.ndarray) -> Any:
        if name not in self._variables:
            self.arrays[name] = array
            shape, dtype = list(array.shape), array.dtype.name
            start = paddle.nn.initializer.Constant(0)  # never run: the scope is given `array`
            self._variables[name] = paddle.static.create_parameter(
                shape, dtype, name=name, default_initializer=start
            )
            self._variables[name].stop_gradient = True
        return self._variables[name]

    def _values(self, table: Table) -> Any:
        return self._persistable(table.name, table.values)

    def _state(self, table: Table, state: str) -> Any:
        return self._persistable(f"{table.name}.{state}", table.states[state])

    def _side(self, name: str, table: Table, length: int, rows: dict[str, Any]) -> _Side:
        slots = _index_feed(f"{name}.slots")
        ids = paddle.gather(rows[table.name], slots)
        vectors = paddle.gather(self._values(table), ids).reshape([-1, length, self._tables.width])
        return _Side(table, length, rows[table.name], slots, ids, vectors)

    def _paced(self, table: Table, rows: Any, by_row: Any) -> Any:
        if table.name not in self._tables.paces:
            return by_row
        paces = self._tables.paces[table.name]
        factor = paddle.gather(self._persistable(f"{table.name}.paces", paces), rows)
        return by_row * (factor if by_row.ndim == 1 else factor.unsqueeze(1))

    def _by_position(self, slopes: Any, other: _Side) -> Any:
        return paddle.matmul(slopes, other.vectors).reshape([-1, self._tables.width])

    def _damped_sgd(self, parts: list[tuple[_Side, Any, _Side]], masses: list[Any]) -> None:
        """The rate and the damping scale the small factor, and the product goes to the table."""
        cap, steps = (self._rate * FREE_MASS).clip(min=STEP_CAP), []
        by_side = [(part[0], mass.reshape([-1])) for part, mass in zip(parts, masses, strict=True)]
        for table in self._tables.distinct:
            own = [pair for pair in by_side if pair[0].table is table]
            mass = _sum_by_row(own, [])
            by_row = -paddle.minimum(cap / mass, self._rate)
            by_row = self._paced(table, own[0][0].rows, by_row)
            for side, slopes, other in parts:
                if side.table is table:
                    scale = paddle.gather(by_row, side.slots).reshape([-1, side.length, 1])
                    steps.append((side, self._by_position(slopes * scale, other)))
        for side, step in steps:
            _add_rows(self._values(side.table), side.ids, step)

    def _adagrad(self, table: Table, rows: Any, gradient: Any) -> Any:
        bounds = self._tables.bounds
        member = np.zeros((len(bounds) - 1, bounds[-1]), np.float32)
        for block, (begin, end) in enumerate(pairwise(bounds)):
            member[block, begin:end] = 1
        mean = np.ascontiguousarray((member / member.sum(axis=1, keepdims=True)).T)
        squares = paddle.matmul(gradient * gradient, self._persistable("block_means", mean))
        total = self._advance(self._state(table, "adagrad"), rows, lambda _: squares)
        by_block = -self._rate / (total.sqrt() + EPSILON)
        by_column = paddle.matmul(by_block, self._persistable("block_members", member))
        return gradient * by_column

    def _adam(self, table: Table, rows: Any, gradient: Any) -> Any:
        # The mean is that of the descent direction, as in the fused engine.
        mean = self._advance(
            self._state(table, "adam_mean"), rows, lambda old: (gradient + old) * (BETA1 - 1)
        )
        square = self._advance(
            self._state(table, "adam_square"),
            rows,
            lambda old: (gradient * gradient - old) * (1 - BETA2),
        )
        return mean * self._rate / (square.sqrt() + EPSILON)

    @staticmethod
    def _advance(state: Any, rows: Any, change_of: Callable[[Any], Any]) -> Any:
        """Adds to distinct rows of a state, and returns their new values."""
        old = paddle.gather(state, rows)
        change = change_of(old)
        _add_rows(state, rows, change)
        return old + change


def _index_feed(name: str) -> Any:
    return paddle.static.data(name, [None], "int32")


def _sum_by_row(parts: list[tuple[_Side, Any]], row_shape: list[int]) -> Any:
    """Sums values by position into one for each distinct row of their table."""
    sums = paddle.zeros([paddle.shape(parts[0][0].rows)[0], *row_shape], "float32")
    for side, values in parts:
        sums = paddle.scatter_nd_add(sums, side.slots.unsqueeze(1), values)
    return sums


def _add_rows(target: Any, rows: Any, values: Any) -> None:
    """In place. paddle.index_add_ and scatter_ would silently leave a parameter as it was."""
    if paddle.framework.in_pir_mode():
        paddle._C_ops.index_add_(target, rows, values, 0)
    else:
        target.block.append_op(
            type="index_add",
            inputs={"X": target, "Index": rows, "AddValue": values},
            outputs={"Out": target},
            attrs={"axis": 0},
        )
