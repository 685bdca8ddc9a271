"""`sharding: rows`: in each sitting, a rank trains its hand of the rows as if it were alone."""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from pgl_dist.models.skipgram.engine import Engine
from pgl_dist.models.skipgram.samplers.held import HeldSampler
from pgl_dist.tables.dealt import DealtTables
from pgl_dist.training.trainer import StepReport

# Ranks meet wherever they could save, and there each waits for the slowest.
_REPORTS_BETWEEN_MEETINGS = 8


class RowEngine:
    def __init__(self, inner: Engine, tables: DealtTables, sampler: HeldSampler) -> None:
        """`inner` works on `tables.working`, with the tiles of `sampler`."""
        self._inner, self._tables, self._sampler = inner, tables, sampler
        self._deals = tables.plan
        self.steps_per_call = inner.steps_per_call

    def run(self, plan: Iterable[range]) -> Generator[StepReport, None, None]:
        sittings = groupby(self._cut(plan), lambda steps: self._deals.sitting_of(steps.start))
        for sitting, ranges in sittings:
            began = time.perf_counter()
            self._sampler.hold(self._tables.take_hand(sitting))
            dealing = time.perf_counter() - began
            yield from self._sit(list(ranges), dealing)

    def _sit(self, ranges: list[range], dealing: float) -> Iterator[StepReport]:
        since_meeting = 0
        with closing(self._inner.run(ranges)) as reports:
            for steps, report in zip(ranges, reports, strict=True):
                self._tables.note_steps()
                since_meeting += 1
                is_due = since_meeting >= _REPORTS_BETWEEN_MEETINGS or steps is ranges[-1]
                saves = report.can_save and (is_due or self._deals.ranks == 1)
                if saves:
                    since_meeting = 0
                yield replace(report, seconds=report.seconds | {"deal": dealing}, can_save=saves)
                dealing = 0.0

    def _cut(self, plan: Iterable[range]) -> Iterator[range]:
        """So that no range crosses the end of a sitting."""
        for steps in plan:
            start = steps.start
            while start < steps.stop:
                stop = min(steps.stop, self._deals.steps_of(self._deals.sitting_of(start)).stop)
                yield range(start, stop)
                start = stop
