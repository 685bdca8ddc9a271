"""Tables whose rows are dealt to hands, as deals.py plans it."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.distributed.exchange import exchange
from pgl_dist.storage.chunks import ALL, row_runs
from pgl_dist.tables.deals import DealPlan, Hand
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import Tables, TableSpec, TableStore

if TYPE_CHECKING:
    from pgl_dist.devices.device_rows import DeviceRows


class DealtTables(Tables):
    """To all but the engine they are tables sharded by columns, so that a checkpoint and smoothing
    need not know of deals. Reads and writes are collectives, and all ranks must name the same rows.

    `home` has all the rows of this rank. The engine works on `working`, which is the same store
    unless the rank takes its hands in turns.
    """

    def __init__(
        self,
        spec: TableSpec,
        sharding: Sharding,
        threads: int,
        plan: DealPlan,
        home: TableStore[Any],
        working: TableStore[Any],
    ) -> None:
        super().__init__(spec, sharding, threads)
        self.plan, self.working = plan, working
        self._home, self._group = home, sharding.group
        self._blocks_by_rank = sharding.saved_blocks(range(len(spec.blocks)))
        # By slot of all ranks, and the reverse. At first a rank has consecutive chunks.
        self._chunks = np.arange(plan.ranks * plan.rank_slots, dtype=np.int32)
        self._slots = self._chunks.copy()
        self._deals = 0  # that have been made
        self._hand_slots = np.empty(0, np.int64)  # of `home`, whose rows `working` has
        self._is_ahead_of_home = False
        self._is_new = True  # while all arrays but the first are zeros

    def skip_to(self, step: int) -> None:
        """Before `load`: goes to the deal of that step, without moving rows."""
        while self._deals <= self.plan.sitting_of(step) // self.plan.turns:
            self._deal()

    def take_hand(self, sitting: int) -> Hand:
        """Call it on every rank. `working` then has the hand's rows."""
        plan = self.plan
        self._write_home()
        while self._deals <= sitting // plan.turns:
            self._swap(self._deal())
        self._hand_slots = plan.slots_of(sitting)
        if plan.turns > 1:
            for name, run, rows in self._pieces_of_hand():
                self.working.write_rows(name, run, self._home.read_rows(name, rows))
            self._home.read_ahead(plan.rows_of(plan.slots_of(sitting + 1)))
        self._group.wait()
        chunks = self._chunks[self._group.rank * plan.rank_slots + self._hand_slots]
        return Hand(plan, sitting, chunks)

    def working_places(self) -> np.ndarray:
        """int32 by row: its place among the `working` rows of one rank after another, or -1."""
        plan = self.plan
        slots = plan.rank_slots * np.arange(plan.ranks)[:, None] + self._hand_slots
        rows = plan.rows_of(self._chunks[slots.ravel()])
        places = np.full(plan.hands * plan.hand_rows, -1, np.int32)
        places[rows] = np.arange(len(rows))
        return places[: self.num_rows]

    def note_steps(self) -> None:
        """Says that the engine has changed `working`."""
        self._is_ahead_of_home = self.plan.turns > 1
        self._is_new = False

    def read_rows(self, name: str, rows: slice | np.ndarray, columns: slice = ALL) -> np.ndarray:
        if self._group.size == 1:
            self._write_home()
            return self._home.read_rows(name, self._checked(rows), columns)
        gathered = self._gather(name, rows)
        if not isinstance(gathered, np.ndarray):
            return gathered.read(ALL, columns, self.dtype_of(name))
        return gathered[:, columns]

    def first_column(self, name: str) -> np.ndarray:
        """float32 by row. Call it on every rank. Unlike `read_rows`, it moves no whole rows."""
        self._write_home()
        held, group = np.empty(self._home.num_rows, np.float32), self._group
        for run in self._home.runs():
            held[run] = self._home.read_rows(name, run, slice(0, 1))[:, 0]
        by_chunk = np.zeros((len(self._chunks), 1 << self.plan.shift), np.float32)
        own_chunks = np.split(self._chunks, group.size)[group.rank]
        by_chunk[own_chunks] = held.reshape(len(own_chunks), -1)
        group.wait()
        group.all_reduce(by_chunk)
        return by_chunk.ravel()[: self.num_rows]

    def packed(self, name: str, rows: slice | np.ndarray, columns: slice) -> "DeviceRows | None":
        from pgl_dist.devices.device import DeviceArray

        if self._group.size == 1 or not isinstance(self._home.arrays[name], DeviceArray):
            return None
        gathered = self._gather(name, rows)
        assert not isinstance(gathered, np.ndarray)
        return gathered.packed(ALL, columns)

    def write_rows(
        self, name: str, rows: slice | np.ndarray, values: np.ndarray, columns: slice = ALL
    ) -> None:
        if columns != ALL:
            raise ValueError("dealt rows are written with all of a rank's columns")
        self._write_home()
        self._is_new = False
        holders, home_rows = self._find(rows)
        group, places = self._group, self._places(name)
        outgoing = [np.asarray(values[holders == rank], np.float32) for rank in range(group.size)]
        count = len(outgoing[group.rank])
        incoming = [np.empty((count, at.stop - at.start), np.float32) for at in places]
        incoming[group.rank] = outgoing[group.rank]
        group.wait()
        exchange(group, outgoing, incoming)
        self._home.write_rows(name, home_rows[holders == group.rank], np.hstack(incoming))

    def runs(self) -> Iterator[slice]:
        """A rank has only its share of each."""
        if self._group.size == 1:
            return super().runs()
        return row_runs(
            self.num_rows, 4 * self.spec.width, self._group.size * self._group.chunks_a_call
        )

    def is_finite(self) -> bool:
        self._write_home()
        return self._home.is_finite()

    def keep_only(self, names: Collection[str]) -> None:
        self._write_home()
        self._home.keep_only(names)
        self.working = self._home

    def _deal(self) -> np.ndarray:
        """Notes where the next deal puts each chunk, and returns its pairs."""
        pairs = self.plan.pairs(self._deals)
        self._chunks[pairs] = self._chunks[pairs[:, ::-1]]
        self._slots[self._chunks[pairs]] = pairs
        self._deals += 1
        return pairs

    def _swap(self, pairs: np.ndarray) -> None:
        """A rank is in two of every `size` pairs, so a piece has so many times its part."""
        plan, group = self.plan, self._group
        names = self.array_names[:1] if self._is_new else self.array_names
        pair_bytes = 4 * self.spec.width << plan.shift
        group.wait()
        for run in row_runs(len(pairs), pair_bytes, group.size / 2 * group.chunks_a_call):
            ranks, slots = np.divmod(pairs[run], plan.rank_slots)
            own_pairs, own_sides = np.nonzero(ranks == group.rank)
            partners = ranks[own_pairs, 1 - own_sides]
            by_partner = np.argsort(partners, kind="stable")
            own_slots = slots[own_pairs, own_sides][by_partner]
            counts = np.bincount(partners, minlength=group.size)
            for name in names:
                self._home.swap_chunks(name, own_slots, 1 << plan.shift, counts, group)

    def _write_home(self) -> None:
        if self._is_ahead_of_home:
            for name, run, rows in self._pieces_of_hand():
                self._home.write_rows(name, rows, self.working.read_rows(name, run))
            self._is_ahead_of_home = False

    def _pieces_of_hand(self) -> list[tuple[str, slice, np.ndarray]]:
        """Each is an array's name, a run of `working`, and those rows in `home`."""
        rows = self.plan.rows_of(self._hand_slots)
        return [(name, run, rows[run]) for name in self.array_names for run in self.working.runs()]

    def _gather(self, name: str, rows: slice | np.ndarray) -> "np.ndarray | DeviceRows":
        """This rank's columns of the rows. A run goes as whole chunks, each as one long row."""
        self._write_home()
        group, rows = self._group, self._checked(rows)
        if isinstance(rows, slice):
            size = 1 << self.plan.shift
            start = rows.start // size * size
            firsts = np.arange(start, rows.stop, size)
            wanted = slice(rows.start - start, rows.stop - start)
        else:
            size, firsts, wanted = 1, rows, ALL
        holders, home_rows = self._find(firsts)
        own = (home_rows[holders == group.rank, None] + np.arange(size)).ravel()
        counts = size * np.bincount(holders, minlength=group.size)
        group.wait()  # since another rank may still be writing the last rows
        received = self._home.send_columns(name, own, self._places(name), counts, group)
        order = np.argsort(np.argsort(holders, kind="stable"))
        count, width = received.shape
        by_chunk = received.reshape(len(order), size * width)
        if isinstance(by_chunk, np.ndarray):
            return by_chunk[order].reshape(count, width)[wanted]
        from pgl_dist.devices.device_rows import DeviceRows

        return DeviceRows(
            by_chunk.device, by_chunk.packed(order).array.reshape(count, width)[wanted]
        )

    def _find(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the rank that has it, and its row in that rank's `home`."""
        rows, shift = self._checked(rows), self.plan.shift
        if isinstance(rows, slice):
            rows = np.arange(rows.start, rows.stop)
        holders, slots = np.divmod(self._slots[rows >> shift], self.plan.rank_slots)
        return holders.astype(np.uint16), slots.astype(np.int64) << shift | rows & (1 << shift) - 1

    def _checked(self, rows: slice | np.ndarray) -> slice | np.ndarray:
        """A slice must not reach into the padding."""
        return slice(*rows.indices(self.num_rows)[:2]) if isinstance(rows, slice) else rows

    def _places(self, name: str) -> list[slice]:
        """By rank, its columns of an array of `home`."""
        bounds = self._home.bounds_of(name)
        return [slice(bounds[own.start], bounds[own.stop]) for own in self._blocks_by_rank]
