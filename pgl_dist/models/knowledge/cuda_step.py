"""The fused step on a GPU. The host sends a batch in one copy, and waits for no kernel."""

import numpy as np

from pgl_dist._native.knowledge import Batch
from pgl_dist.devices.device import Device, DeviceArray, Event
from pgl_dist.devices.kernel import WARP, Kernel
from pgl_dist.distributed.exchange import exchange_on_device
from pgl_dist.distributed.reduce import all_reduce_tensor
from pgl_dist.models.knowledge.step import (
    EPSILON,
    RELATION_RATE,
    SQUARES,
    StepPlan,
    runs_of_counts,
    sections_of,
)
from pgl_dist.tables.store import Table

_FILE = "triple_step.cu"
_TILE, _SHARED_BYTES = 64, 2 * 16 * 68 * 4  # as in triple_step.cu
_QUERY_LISTS = ("heads", "relations", "answers", "weights", "log_chances")
_LISTS = (*_QUERY_LISTS, "relation_rows", "lent_rows", "lent_slots", "changed_rows")
_BATCHES_AHEAD = 2


class CudaStep:
    def __init__(self, plan: StepPlan, device: Device) -> None:
        self._plan, self._device = plan, device
        scoring, width = plan.scoring, plan.width
        self._loss = device.zeros((1,), np.float32)
        model = {"terms": device.upload(scoring.terms), "unit": scoring.unit_relations}
        by_distance = {"by_distance": scoring.by_distance}

        def kernel(name: str, **kept: object) -> Kernel:
            return Kernel(device, _FILE, name, width=width, **kept)

        self._gather = kernel("gather_rows")
        self._make_queries = kernel("make_queries", **model)
        self._score_offsets = kernel("score_offsets", **by_distance)
        self._take_softmax = kernel("take_softmax", loss=self._loss)
        self._pass_back = kernel("pass_back", penalty=plan.penalty, **model, **by_distance)
        self._add_distances = kernel("add_distances")
        self._add_rows = kernel("add_rows")
        self._adagrad = kernel("adagrad", epsilon=EPSILON)
        self._multiply = Kernel(device, _FILE, "multiply")
        # The batches on their way: pinned memory, its copy, and when both are free again.
        self._sent: list[tuple[np.ndarray, DeviceArray, Event]] = []

    def train(self, batch: Batch, rate: float) -> None:
        plan, device, width = self._plan, self._device, self._plan.width
        pinned, packed, lists = self._send(batch)
        lent = self._gathered(plan.entities, lists["lent_rows"])
        entities = self._exchanged(lent, batch.lent_counts, batch.borrowed_counts)
        relations = self._gathered(plan.relations, lists["relation_rows"])

        by_entity, by_relation = self._gradients(batch, lists, entities, relations)

        if plan.group.size > 1:
            returned = self._exchanged(by_entity, batch.borrowed_counts, batch.lent_counts)
            by_entity = device.zeros((len(batch.changed_rows), width), np.float32)
            arguments = {"rows": returned, "slots": lists["lent_slots"], "sums": by_entity}
            self._add_rows.for_each(len(returned) * width, count=len(returned), **arguments)
            if len(by_relation):
                all_reduce_tensor(plan.group, by_relation.memory.handle)
        self._apply(plan.entities, lists["changed_rows"], by_entity, rate)
        self._apply(plan.relations, lists["relation_rows"], by_relation, RELATION_RATE * rate)
        self._sent.append((pinned, packed, device.record()))

    def take_loss(self) -> float:
        loss = float(self._device.download(self._loss)[0])
        self._device.fill_bytes(self._loss, 0)
        return loss

    def _send(self, batch: Batch) -> tuple[np.ndarray, DeviceArray, dict[str, DeviceArray]]:
        device, arrays = self._device, {name: getattr(batch, name) for name in _LISTS}
        size = sum(map(len, arrays.values())) + 1
        pinned, packed = None, None
        if len(self._sent) == _BATCHES_AHEAD:
            pinned, packed, used = self._sent.pop(0)
            used.synchronize()
        if pinned is None or packed is None or len(pinned) < size:
            device.synchronize()  # new memory may have been another array's until a queued kernel
            pinned, packed = (
                device.pinned((2 * size,), np.int32),
                device.empty((2 * size,), np.int32),
            )
        lists, start = {}, 0
        for name, values in arrays.items():
            run = slice(start, start + len(values))
            pinned[run] = values.view(np.int32)
            lists[name] = DeviceArray(
                packed[run].address, values.shape, values.dtype, packed.memory
            )
            start = run.stop
        device.send(packed[:size], pinned[:size])
        return pinned, packed, lists

    def _gradients(
        self,
        batch: Batch,
        lists: dict[str, DeviceArray],
        entities: DeviceArray,
        relations: DeviceArray,
    ) -> tuple[DeviceArray, DeviceArray]:
        device, width = self._device, self._plan.width
        count, pool, slots = len(batch.heads), len(batch.log_chances), batch.slots
        negatives = slice(pool)
        queries, pulls = (device.empty((count, width), np.float32) for _ in range(2))
        slopes = device.empty((count, pool), np.float32)
        exact_slopes = device.empty((len(batch.answers) + count,), np.float32)
        offsets = device.empty((slots,), np.float32)
        by_entity = device.zeros((slots, width), np.float32)
        by_relation = device.zeros((len(relations), width), np.float32)
        of_queries = {"count": count, "heads": lists["heads"], "entities": entities}
        of_relations = {"relation_slots": lists["relations"], "relations": relations}
        of_answers = {name: lists[name] for name in ("answers", "weights")}
        of_answers |= {"queries": queries, "exact_slopes": exact_slopes}

        pairs = count * width // 2
        self._make_queries.for_each(pairs, queries=queries, **of_queries, **of_relations)
        self._score_offsets.for_each(slots * WARP, count=slots, entities=entities, offsets=offsets)
        self._product(slopes, queries, entities[negatives], turned_right=True)
        self._take_softmax.for_each(
            count * WARP,
            offsets=offsets,
            log_chances=lists["log_chances"],
            pool=pool,
            slopes=slopes,
            **of_queries,
            **of_answers,
        )
        self._product(pulls, slopes, entities[negatives])
        self._product(by_entity[negatives], slopes, queries, turned_left=True)
        if self._plan.scoring.by_distance:
            rows = {"negatives": entities[negatives], "gradients": by_entity[negatives]}
            self._add_distances.for_each(pool * WARP, count=count, pool=pool, slopes=slopes, **rows)
        gradients = {"pulls": pulls, "by_entity": by_entity, "by_relation": by_relation}
        self._pass_back.for_each(pairs, **of_queries, **of_relations, **of_answers, **gradients)
        return by_entity, by_relation

    def _product(
        self,
        out: DeviceArray,
        left: DeviceArray,
        right: DeviceArray,
        *,
        turned_left: bool = False,
        turned_right: bool = False,
    ) -> None:
        rows, columns = out.shape
        self._multiply.launch(
            -(-rows // _TILE) * -(-columns // _TILE),
            _SHARED_BYTES,
            left=left,
            turned_left=turned_left,
            right=right,
            turned_right=turned_right,
            out=out,
            rows=rows,
            columns=columns,
            depth=left.shape[0 if turned_left else 1],
        )

    def _gathered(self, table: Table[DeviceArray], rows: DeviceArray) -> DeviceArray:
        copies = self._device.empty((len(rows), self._plan.width), np.float32)
        source = {"table": table.values, "pitch": table.values.shape[1], "rows": rows}
        self._gather.for_each(len(rows) * self._plan.width, count=len(rows), out=copies, **source)
        return copies

    def _exchanged(self, rows: DeviceArray, sent: list[int], received: list[int]) -> DeviceArray:
        group, width = self._plan.group, self._plan.width
        if group.size == 1:
            return rows
        device, sections = self._device, sections_of(group)
        exchanged = device.empty((sum(received), width), np.float32)
        sent_runs, received_runs = (
            runs_of_counts([sum(counts[section]) for section in sections])
            for counts in (sent, received)
        )
        for section, source, target in zip(sections, sent_runs, received_runs, strict=True):
            outgoing = device.empty(rows[source].shape, np.float32)  # a collective takes no view
            device.copy(outgoing, rows[source])
            counts = width * np.array(sent[section]), width * np.array(received[section])
            device.copy(exchanged[target], exchange_on_device(group, outgoing, *counts))
        return exchanged

    def _apply(
        self, table: Table[DeviceArray], rows: DeviceArray, gradients: DeviceArray, rate: float
    ) -> None:
        self._adagrad.for_each(
            len(rows) * self._plan.width,
            table=table.values,
            squares=table.states[SQUARES],
            pitch=table.values.shape[1],
            rows=rows,
            count=len(rows),
            gradients=gradients,
            rate=rate,
        )
