"""The step as a static Paddle program of stock operators, for any device.

The gradient is written out: autodiff does not pass through a collective, and its gradient of a
table is dense. Ranks lend rows and return gradients through sums over a buffer, in which each rank
has its own run. Every operator is as large as the batch, never as large as a table.
"""

import weakref
from contextlib import nullcontext
from typing import Any

import numpy as np

from pgl_dist._native.knowledge import MOST_ANSWERS, Batch
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_private import (
    append_all_reduce,
    append_index_add,
    empty_scope,
    lend_to_scope,
    one_program_executor,
)
from pgl_dist.devices.paddle_runtime import (
    operators_in_turn,
    persistable_like,
    refuse_onednn,
    static_mode,
    use_paddle,
)
from pgl_dist.models.knowledge.scoring import TINY_SQUARE
from pgl_dist.models.knowledge.step import EPSILON, RELATION_RATE, SQUARES, StepPlan
from pgl_dist.tables.store import Table

paddle = import_paddle()

_LOSS = "loss_sum"
_MASKED = -1e30
_EXACT = MOST_ANSWERS + 1  # a query's answers, and then its head


class ProgramStep:
    def __init__(self, plan: StepPlan) -> None:
        self._plan, self._on_gpu = plan, plan.group.device == "gpu"
        self._place = use_paddle(plan.group.device, plan.threads)
        if not self._on_gpu:
            refuse_onednn()
        with static_mode():
            self.program = TripleProgram(plan)
            self._executor = one_program_executor(self._place)
        self._scope = paddle.static.Scope()
        for name, array in self.program.arrays.items():
            if isinstance(array, np.ndarray):  # on a CPU the scope shares its memory
                self._scope.var(name).get_tensor().set(array, self._place, not self._on_gpu)
            else:
                lend_to_scope(array, self._scope, name)
        # Paddle never frees a scope, which would keep the tables of a finished job.
        weakref.finalize(self, empty_scope, self._scope, list(self.program.arrays)).atexit = False

    def train(self, batch: Batch, rate: float) -> None:
        group, feed = self._plan.group, self.program.feed(batch, rate)
        shared_rows = 2 * len(feed.get("buffer", ())) + len(batch.relation_rows)
        with (
            static_mode(),
            nullcontext() if self._on_gpu else operators_in_turn(),
            group.communicating(group.reduce_cost(4 * self._plan.width * shared_rows)),
        ):
            self._executor.run(self.program.main, feed, scope=self._scope, return_numpy=False)

    def take_loss(self) -> float:
        tensor = self._scope.var(_LOSS).get_tensor()
        loss = float(np.array(tensor)[0])
        tensor.set(np.zeros(1, np.float32), self._place)
        return loss


class TripleProgram:
    """Make it in static mode. `arrays` holds its persistables, by name."""

    def __init__(self, plan: StepPlan) -> None:
        self._plan = plan
        self.main = paddle.static.Program()
        self.arrays: dict[str, Any] = {}
        self._variables: dict[str, Any] = {}
        with paddle.static.program_guard(self.main, paddle.static.Program()):
            self._build()

    def feed(self, batch: Batch, rate: float) -> dict[str, np.ndarray]:
        """Paddle takes no empty tensors. So each list gets one more entry, which changes nothing:
        a query of no weight, a negative that is masked, and a row that gets no gradient."""
        answers = np.append(batch.answers, [-1] * MOST_ANSWERS).reshape(-1, MOST_ANSWERS)
        heads = np.append(batch.heads, 0)
        exact = np.column_stack([answers, heads])
        exact[(answers == heads[:, None]).any(axis=1), -1] = -1
        weights = np.zeros(exact.shape, np.float32)
        weights[:-1, :-1] = batch.weights.reshape(-1, MOST_ANSWERS)
        pool = len(batch.log_chances)
        offsets = np.tile(np.append(-batch.log_chances, np.float32(_MASKED)), (len(heads), 1))
        in_pool = (exact >= 0) & (exact < pool)
        offsets[np.nonzero(in_pool)[0], exact[in_pool]] = _MASKED
        indices = {
            "heads": heads,
            "relations": np.append(batch.relations, 0),
            "exact": exact.clip(min=0).ravel(),
            "pool": np.append(np.arange(pool), 0),
            "relation_rows": np.append(batch.relation_rows, 0),
            "lent_rows": np.append(batch.lent_rows, 0),
            "lent_slots": np.append(batch.lent_slots, len(batch.changed_rows)),
            "changed_rows": np.append(batch.changed_rows, 0),
        }
        if self._plan.group.size > 1:
            indices |= self._places_in_buffer(batch)
        return {name: values.astype(np.int64)[:, None] for name, values in indices.items()} | {
            "rate": np.array([rate], np.float32),
            "weights": weights,
            "offsets": np.hstack([np.where(exact < 0, _MASKED, 0), offsets], dtype=np.float32),
        }

    def _places_in_buffer(self, batch: Batch) -> dict[str, np.ndarray]:
        """The buffer has each rank's slots in turn, and a last row for the entries that pad."""
        group = self._plan.group
        # By borrower, and by section and owner.
        counts = group.all_gather(np.array(batch.borrowed_counts, np.int64))
        starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
        total = int(counts.sum())
        own = slice(group.rank, None, group.size)
        own_runs = zip(starts.T[own].ravel(), counts.T[own].ravel(), strict=True)
        lent = [start + np.arange(count) for start, count in own_runs]
        return {
            "buffer": np.zeros(total + 1),
            "lent_places": np.concatenate([*lent, [total]]),
            "borrowed_places": np.append(starts[group.rank, 0] + np.arange(batch.slots), total),
        }

    def _build(self) -> None:
        plan, shares_rows = self._plan, self._plan.group.size > 1
        rate = paddle.static.data("rate", [1], "float32")
        entities = paddle.gather_nd(self._values(plan.entities), _indices("lent_rows"))
        if shares_rows:
            buffer, lent, borrowed = map(_indices, ("buffer", "lent_places", "borrowed_places"))
            summed = append_all_reduce(self._sum_rows(buffer, [(lent, entities)]))
            entities = paddle.gather_nd(summed, borrowed)
        relation_rows = _indices("relation_rows")
        relations = paddle.gather_nd(self._values(plan.relations), relation_rows)

        by_entity, by_relation = self._gradients(entities, relations)

        if shares_rows:
            # One sum for both, since nothing else would keep two in the same order on all ranks.
            both = paddle.concat([self._sum_rows(buffer, [(borrowed, by_entity)]), by_relation])
            summed = append_all_reduce(both)
            by_entity = paddle.gather_nd(summed, lent)
            by_relation = paddle.slice(summed, [0], [paddle.shape(buffer)[:1]], [2**31 - 1])
        changed = _indices("changed_rows")
        by_row = self._sum_rows(changed, [(_indices("lent_slots"), by_entity)])
        self._adagrad(plan.entities, changed, by_row, rate)
        self._adagrad(plan.relations, relation_rows, by_relation, rate * RELATION_RATE)

    def _gradients(self, entities: Any, relations: Any) -> tuple[Any, Any]:
        """By slot of each."""
        plan, scoring, width = self._plan, self._plan.scoring, self._plan.width
        head_slots, relation_slots, exact_slots, pool_slots = map(
            _indices, ("heads", "relations", "exact", "pool")
        )
        weights = paddle.static.data("weights", [None, _EXACT], "float32")
        offsets = paddle.static.data("offsets", [None, None], "float32")
        heads, pool = paddle.gather_nd(entities, head_slots), paddle.gather_nd(entities, pool_slots)
        exact = paddle.gather_nd(entities, exact_slots).reshape([-1, _EXACT, width])
        stored = paddle.gather_nd(relations, relation_slots)
        h, r = paddle.split(heads, 2, axis=1), paddle.split(stored, 2, axis=1)
        if scoring.unit_relations:
            scale = paddle.rsqrt(r[0] * r[0] + r[1] * r[1] + TINY_SQUARE)
            r = [scale * r[0], scale * r[1]]
        queries = paddle.concat(list(scoring.pair(*h, *r)), axis=1)

        exact_scores = paddle.matmul(exact, queries.unsqueeze(2)).squeeze(2)
        pool_scores = paddle.matmul(queries, pool, transpose_y=True)
        if scoring.by_distance:
            exact_scores = exact_scores - 0.5 * (exact * exact).sum(axis=2)
            pool_scores = pool_scores - 0.5 * (pool * pool).sum(axis=1)
        scores = paddle.concat([exact_scores, pool_scores], axis=1) + offsets
        masses = weights.sum(axis=1, keepdim=True)
        loss = (masses * scores.logsumexp(axis=1, keepdim=True)).sum()
        loss = loss - (weights * exact_scores).sum()
        first = self._persistable("first", np.zeros(1, np.int32))
        append_index_add(self._persistable(_LOSS, np.zeros(1, np.float32)), first, loss.flatten())

        slopes = masses * paddle.nn.functional.softmax(scores, axis=1)
        exact_slopes = paddle.slice(slopes, [1], [0], [_EXACT]) - weights
        pool_slopes = paddle.slice(slopes, [1], [_EXACT], [2**31 - 1])
        pulls = paddle.matmul(pool_slopes, pool)
        pulls = pulls + paddle.matmul(exact_slopes.unsqueeze(1), exact).squeeze(1)
        by_exact = paddle.matmul(exact_slopes.unsqueeze(2), queries.unsqueeze(1))
        by_pool = paddle.matmul(pool_slopes, queries, transpose_x=True)
        if scoring.by_distance:
            by_exact = by_exact - exact_slopes.unsqueeze(2) * exact
            by_pool = by_pool - pool_slopes.sum(axis=0).unsqueeze(1) * pool

        pull = paddle.split(pulls, 2, axis=1)
        by_head = _pass_back(scoring.terms, pull, r)
        by_relation = _pass_back(scoring.terms.transpose(0, 2, 1), pull, h)
        if scoring.unit_relations:
            along = by_relation[0] * r[0] + by_relation[1] * r[1]
            by_relation = [scale * (by_relation[k] - along * r[k]) for k in range(2)]
        by_head, by_relation = paddle.concat(by_head, axis=1), paddle.concat(by_relation, axis=1)

        by_exact = by_exact.reshape([-1, width])
        uses = [(head_slots, by_head), (exact_slots, by_exact), (pool_slots, by_pool)]
        by_entity = self._sum_rows(entities, uses)
        slot_masses = self._sum_rows(
            entities, [(head_slots, masses), (exact_slots, weights.reshape([-1, 1]))], 1
        )
        by_entity = by_entity + _penalty_gradient(entities, plan.penalty * slot_masses)
        if not scoring.unit_relations:
            by_relation = by_relation + _penalty_gradient(stored, plan.penalty * masses)
        return by_entity, self._sum_rows(relations, [(relation_slots, by_relation)])

    def _sum_rows(self, like: Any, uses: list[tuple[Any, Any]], width: int | None = None) -> Any:
        """As many rows as `like` has. Each use is slots, and the rows to add there."""
        sums = paddle.zeros([paddle.shape(like)[0], width or self._plan.width], "float32")
        for slots, rows in uses:
            sums = paddle.scatter_nd_add(sums, slots, rows)
        return sums

    def _adagrad(self, table: Table[Any], rows: Any, gradients: Any, rate: Any) -> None:
        state = self._persistable(f"{table.name}.{SQUARES}", table.states[SQUARES])
        squares = gradients * gradients
        step = gradients * paddle.rsqrt(paddle.gather_nd(state, rows) + squares + EPSILON) * -rate
        append_index_add(state, rows.flatten(), squares)
        append_index_add(self._values(table), rows.flatten(), step)

    def _values(self, table: Table[Any]) -> Any:
        return self._persistable(table.name, table.values)

    def _persistable(self, name: str, array: Any) -> Any:
        if name not in self._variables:
            self.arrays[name] = array
            self._variables[name] = persistable_like(name, array)
        return self._variables[name]


def _indices(name: str) -> Any:
    """With a last axis of 1, as gather_nd and scatter_nd_add take them."""
    return paddle.static.data(name, [None, 1], "int64")


def _pass_back(terms: np.ndarray, pull: list[Any], other: list[Any]) -> list[Any]:
    """The gradient by one pair. `terms` is [value of the query, this pair's, the other's]."""
    gradients = []
    for own in range(2):
        total = None
        for k, place in zip(*np.nonzero(terms[:, own]), strict=True):
            term = pull[k] * other[place] if place < 2 else pull[k]
            term = term * float(terms[k, own, place])
            total = term if total is None else total + term
        gradients.append(total)
    return gradients


def _penalty_gradient(rows: Any, weights: Any) -> Any:
    first, second = paddle.split(rows, 2, axis=1)
    factors = 3 * weights * (first * first + second * second).sqrt()
    return paddle.concat([factors * first, factors * second], axis=1)
