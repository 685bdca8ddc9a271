"""The step as a static program of stock operators: for GPUs, and the fused one's reference.

The gradient is written out: autodiff does not pass through a collective, and its gradient of a
table is dense. Every operator here is as large as the batch, never as large as a table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pgl_dist._native.embedding import number_rows
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import append_all_reduce, append_index_add
from pgl_dist.devices.paddle_runtime import index_dtype
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.program import StepProgram
from pgl_dist.models.skipgram.rule import BETA1, BETA2, EPSILON, FREE_MASS, STEP_CAP
from pgl_dist.models.skipgram.tables import context_table, node_table
from pgl_dist.sampling.tiles import TileLayout, Tiles
from pgl_dist.tables.store import Table, TableStore

paddle = import_paddle()


@dataclass(frozen=True)
class _Side:
    """The centres or the contexts of a batch."""

    name: str
    table: Table[Any]
    slots: Any  # [tiles, positions, 1] indices into the table's distinct rows
    ids: Any  # [tiles, positions, 1] rows of the table
    vectors: Any  # [tiles, positions, width]


class StockProgram(StepProgram):
    """The feeds are `rate`, the tiles' `shapes`, each table's distinct rows as `TABLE.rows`, and
    each position's index among those as `centre.slots` and `context.slots`. Indices end in an axis
    of 1, so that gather_nd and scatter_nd_add take them without reshapes or constants.
    """

    def __init__(self, tables: TableStore[Any], layout: TileLayout, group: Group) -> None:
        super().__init__()
        self._tables = tables
        self.logit_bytes = 4 * layout.walk_len * (layout.walk_len + layout.negatives)
        # By shape, the positions with weight. The others must not count as touched.
        used = [(w.any(axis=1), w.any(axis=0)) for w in layout.all_weights()]
        self._centres_used, self._contexts_used = map(np.stack, zip(*used, strict=True))
        with paddle.static.program_guard(self.main, paddle.static.Program()):
            self._build(layout, group)

    def feed(self, batch: Tiles, rate: float) -> dict[str, np.ndarray] | None:
        """None if no tile has any weight. Rows are made distinct here because doing it on a GPU
        would make the host wait for their number."""
        centres_used = self._centres_used[batch.shapes]
        if not centres_used.any():
            return None
        centres = np.where(centres_used, batch.nodes[:, : centres_used.shape[1]], -1).ravel()
        contexts = np.where(self._contexts_used[batch.shapes], batch.nodes, -1).ravel()
        feed = {"rate": np.array([rate], np.float32), "shapes": batch.shapes[:, None]}
        node, context = (
            f"{t.name}.rows" for t in (node_table(self._tables), context_table(self._tables))
        )
        if node == context:
            rows, both = number_rows(np.concatenate([centres, contexts]))
            feed[node], slots = rows[:, None], np.split(both, [len(centres)])
        else:
            (rows, first), (context_rows, second) = number_rows(centres), number_rows(contexts)
            feed[node], feed[context], slots = rows[:, None], context_rows[:, None], [first, second]
        for side, own in zip(("centre", "context"), slots, strict=True):
            feed[f"{side}.slots"] = own.reshape(len(batch), -1, 1)
        return feed

    def _build(self, layout: TileLayout, group: Group) -> None:
        tables, walk = self._tables, layout.walk_len
        self._rate = paddle.static.data("rate", [1], "float32")
        self._shapes = _index_feed("shapes")
        self._rows = {table.name: _index_feed(f"{table.name}.rows") for table in tables.tables}
        if index_dtype(tables.num_rows, tables.width) == "int64":
            self._rows = {name: rows.astype("int64") for name, rows in self._rows.items()}
        centre = self._side("centre", node_table(tables), walk)
        context = self._side("context", context_table(tables), walk + layout.negatives)

        logits = paddle.matmul(centre.vectors, context.vectors, transpose_y=True)
        if group.size > 1:
            logits = append_all_reduce(logits)
        # A positive's loss is that of a negative with the opposite logit.
        signs = np.where(np.arange(walk + layout.negatives) < walk, -1, 1).astype(np.float32)
        errors = logits * self._persistable("signs", signs)
        weights = np.stack(list(layout.all_weights()))
        masses = {centre.name: weights.sum(axis=2), context.name: weights.sum(axis=1)}
        pulls = self._by_shape("pulls", np.multiply(weights, -signs, out=weights))
        self._add_loss(errors, pulls, even_slice(walk, group.rank, group.size), walk)

        # The descent direction, by logit.
        slopes = pulls * paddle.nn.functional.sigmoid(errors)
        if tables.optimizer == "sgd":
            self._damped_sgd(centre, context, slopes, masses)
            return
        by_position = _by_position(centre, slopes, context, slopes)
        for table in tables.tables:
            rows = self._rows[table.name]
            zeros = paddle.zeros([paddle.shape(rows)[0], tables.width], "float32")
            update = self._adagrad if tables.optimizer == "adagrad" else self._adam
            step = update(table, rows, _sum_by_row(zeros, table, by_position))
            append_index_add(self._values(table), rows.flatten(), self._scaled(table, step))

    def _add_loss(self, errors: Any, pulls: Any, own: slice, walk: int) -> None:
        """Every rank has all logits, and each takes the loss of its `own` centres."""
        total = self._loss()
        if own.start == own.stop:
            return
        if own != slice(0, walk):
            errors, pulls = (paddle.slice(x, [1], [own.start], [own.stop]) for x in (errors, pulls))
        loss = (pulls.abs() * paddle.nn.functional.softplus(errors)).sum().flatten()
        append_index_add(total, self._persistable("first", np.zeros(1, np.int32)), loss)

    def _by_shape(self, name: str, array: np.ndarray) -> Any:
        return paddle.gather_nd(self._persistable(name, array), self._shapes)

    def _side(self, name: str, table: Table[Any], positions: int) -> _Side:
        slots = _index_feed(f"{name}.slots", positions)
        ids = paddle.gather_nd(self._rows[table.name], slots)
        return _Side(name, table, slots, ids, paddle.gather_nd(self._values(table), ids))

    def _scaled(self, table: Table[Any], by_row: Any) -> Any:
        if table.name not in self._tables.rate_scales:
            return by_row
        rate_scales = self._persistable(
            f"{table.name}.rate_scales", self._tables.rate_scales[table.name][:, None]
        )
        return by_row * paddle.gather_nd(rate_scales, self._rows[table.name])

    def _damped_sgd(
        self, centre: _Side, context: _Side, slopes: Any, masses: dict[str, np.ndarray]
    ) -> None:
        """The rate and the damping scale the small factor, and the product goes to the table."""
        by_position = [
            (side, self._by_shape(f"{side.name}.masses", masses[side.name][..., None]))
            for side in (centre, context)
        ]
        cap, rates = (self._rate * FREE_MASS).clip(min=STEP_CAP), {}
        for table in self._tables.tables:
            zeros = self._rows[table.name].astype("float32") * 0
            mass = _sum_by_row(zeros, table, by_position)
            rates[table.name] = self._scaled(table, paddle.minimum(cap / mass, self._rate))
        rows, columns = (paddle.gather_nd(rates[s.table.name], s.slots) for s in (centre, context))
        # On a CPU, broadcasting along a middle axis takes 10 times as long as this outer product.
        ones = self._persistable("ones", np.ones((centre.slots.shape[1], 1), np.float32))
        columns = paddle.matmul(ones, columns, transpose_y=True)
        for side, step in _by_position(centre, slopes * rows, context, columns * slopes):
            flat = step.reshape([-1, self._tables.width])
            append_index_add(self._values(side.table), side.ids.flatten(), flat)

    def _adagrad(self, table: Table[Any], rows: Any, direction: Any) -> Any:
        bounds = self._tables.bounds
        member = np.zeros((len(bounds) - 1, bounds[-1]), np.float32)
        for block, (begin, end) in enumerate(pairwise(bounds)):
            member[block, begin:end] = 1
        mean = np.ascontiguousarray((member / member.sum(axis=1, keepdims=True)).T)
        squares = paddle.matmul(direction * direction, self._persistable("block_means", mean))
        total = self._advance(self._state(table, "adagrad"), rows, lambda _: squares)
        by_block = self._rate / (total.sqrt() + EPSILON)
        by_column = paddle.matmul(by_block, self._persistable("block_members", member))
        return direction * by_column

    def _adam(self, table: Table[Any], rows: Any, direction: Any) -> Any:
        mean = self._advance(
            self._state(table, "adam_mean"), rows, lambda old: (direction - old) * (1 - BETA1)
        )
        square = self._advance(
            self._state(table, "adam_square"),
            rows,
            lambda old: (direction * direction - old) * (1 - BETA2),
        )
        return mean * self._rate / (square.sqrt() + EPSILON)

    @staticmethod
    def _advance(state: Any, rows: Any, change_of: Callable[[Any], Any]) -> Any:
        """Adds to distinct rows of a state, and returns their new values."""
        old = paddle.gather_nd(state, rows)
        change = change_of(old)
        append_index_add(state, rows.flatten(), change)
        return old + change


def _index_feed(name: str, *positions: int) -> Any:
    return paddle.static.data(name, [None, *positions, 1], "int32")


def _by_position(
    centre: _Side, centre_slopes: Any, context: _Side, context_slopes: Any
) -> list[tuple[_Side, Any]]:
    """Each side's direction, from slopes that are [tiles, centres, contexts]."""
    return [
        (centre, paddle.matmul(centre_slopes, context.vectors)),
        (context, paddle.matmul(context_slopes, centre.vectors, transpose_x=True)),
    ]


def _sum_by_row(sums: Any, table: Table[Any], by_position: list[tuple[_Side, Any]]) -> Any:
    """Adds the values of the sides that use `table` to one for each of its distinct rows."""
    for side, values in by_position:
        if side.table is table:
            sums = paddle.scatter_nd_add(sums, side.slots, values)
    return sums
