"""The optimizer's step on a GPU: three launches, and the host waits for none of them."""

from typing import Any

import numpy as np

from pgl_dist.devices.device import DeviceArray
from pgl_dist.devices.kernel import Kernel
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.reduce import begin_all_reduce
from pgl_dist.errors import UserError
from pgl_dist.models.skipgram.cuda.tile_plan import TilePlan, fit_shared_memory
from pgl_dist.models.skipgram.rule import BETA1, BETA2, EPSILON, FREE_MASS, STEP_CAP
from pgl_dist.models.skipgram.tables import context_table, node_table
from pgl_dist.tables.cuda import CudaTables, padded

_OPTIMIZERS = ("sgd", "adagrad", "adam")  # as batch_rows.cu numbers them
_SCORE, _UPDATE = 1, 2  # the phases of tile_step.cu
# Ranks that share columns sum a step's scores in parts, each of which must still fill the card.
PART_TILES, _MOST_PARTS = 1024, 4


class CudaStep:
    """Steps on up to `most_tiles` tiles. `group` is the ranks that share the tables' columns."""

    def __init__(
        self, tables: CudaTables, plan: TilePlan, most_tiles: int, group: Group, repeatable: bool
    ) -> None:
        uses = most_tiles * plan.positions
        if uses >= 2**31:
            raise UserError(f"A step of {uses:,} rows is too large for a GPU. Lower batch_size.")
        self._group, self._positions, self._most_tiles = group, plan.positions, most_tiles
        device, pitch, nodes = tables.device, padded(tables.width), tables.num_rows
        self._shared = fit_shared_memory(plan, tables.width, device.card)
        parts = min(_MOST_PARTS, -(-most_tiles // PART_TILES)) if group.size > 1 else 1
        self._part_tiles = -(-most_tiles // parts)
        self._logits: list[DeviceArray] = []  # by part
        if group.size > 1 or not self._shared.holds_scores:
            shape = (self._part_tiles, 16 * plan.blocks)
            self._logits = [device.zeros(shape, np.float32) for _ in range(parts)]

        claims = device.empty((len(tables.tables) * nodes,), np.int32)
        device.fill_bytes(claims, 0xFF)  # all bits set, which is -1
        by_use: dict[str, Any] = {
            "centres": plan.centres,
            "positions": plan.positions,
            "rows": device.empty((uses,), np.int32),
            "slots": device.empty((uses,), np.int32),
            "slot_masses": device.zeros((uses,), np.uint64),
            "buffered": device.zeros((uses,), np.uint8),
        }
        self._read_by_use = {name: by_use[name] for name in ("rows", "slots", "slot_masses")}
        by_row = {
            "claims": claims,
            "context_claims": len(claims) - nodes,
            "optimizer": _OPTIMIZERS.index(tables.optimizer),
        }
        updated: dict[str, Any] = {
            "row_quads": pitch // 4,
            "is_half": tables.dtype == np.float16,
            "first_column": tables.columns.start,
            "directions": device.zeros((uses, pitch), np.int64 if repeatable else np.float32),
            "fixed_point": repeatable,
        }
        states: dict[str, Any] = {}
        scales = {name: device.upload(values) for name, values in tables.rate_scales.items()}
        for side, table in (("node", node_table(tables)), ("context", context_table(tables))):
            updated |= {f"{side}_table": table.values, f"{side}_scales": scales.get(table.name)}
            states[f"{side}_state"] = table.states.get("adagrad", table.states.get("adam_mean"))
            states[f"{side}_squares"] = table.states.get("adam_square")

        self._claim_rows = Kernel(
            device,
            "batch_rows.cu",
            "claim_rows",
            node_columns=plan.node_columns,
            columns=device.upload(plan.columns),
            masses=device.upload(plan.masses),
            **by_use | by_row,
        )
        self._step_tiles = Kernel(
            device,
            "tile_step.cu",
            "step_tiles",
            strip_shift=self._shared.strip_shift,
            scores_in_shared=self._shared.holds_scores,
            blocks=plan.blocks,
            block_groups=device.upload(plan.block_groups),
            weights=device.upload(plan.weights),
            term_starts=device.upload(plan.term_starts),
            terms=device.upload(plan.terms),
            **by_use | updated,
        )
        self._apply_rows = Kernel(
            device,
            "batch_rows.cu",
            "apply_rows",
            bounds=device.upload(np.array(tables.bounds, np.int32)),
            column_blocks=len(tables.blocks),
            beta1=BETA1,
            beta2=BETA2,
            epsilon=EPSILON,
            **by_use | by_row | updated | states,
        )

    def queue(
        self,
        nodes: DeviceArray,
        shapes: DeviceArray,
        losses: DeviceArray,
        rate: float,
        key: int,
    ) -> None:
        """Takes one step, and writes each tile's loss to its place in `losses`.

        `key` names the step, for rounding to float16.
        """
        tiles = len(shapes)
        if tiles > self._most_tiles or not len(nodes) == len(shapes) == len(losses):
            raise ValueError(f"a step takes up to {self._most_tiles} tiles, each with its loss")
        uses = tiles * self._positions
        rule = {"rate": rate, "key": key, "cap": max(STEP_CAP, rate * FREE_MASS)}

        def step_tiles(part: int, phases: int) -> None:
            own = slice(part * self._part_tiles, (part + 1) * self._part_tiles)
            first_use = own.start * self._positions
            self._step_tiles.launch(
                len(shapes[own]),
                self._shared.nbytes,
                shapes=shapes[own],
                losses=losses[own],
                logits=self._logits[part] if self._logits else None,
                phases=phases,
                **{name: array[first_use:] for name, array in self._read_by_use.items()},
                **rule,
            )

        self._claim_rows.for_each(uses, nodes=nodes, shapes=shapes, uses=uses)
        if self._group.size == 1:
            step_tiles(0, _SCORE | _UPDATE)
        else:
            # One part's scores travel while the others' are computed. An update changes only rows
            # that no other tile has, and leaves the rest to `apply_rows`.
            sums = []
            for part in range(-(-tiles // self._part_tiles)):
                step_tiles(part, _SCORE)
                sums.append(begin_all_reduce(self._group, self._logits[part].memory.handle))
            for part, summing in enumerate(sums):
                summing.wait()
                step_tiles(part, _UPDATE)
        self._apply_rows.for_each(uses, uses=uses, **rule)
