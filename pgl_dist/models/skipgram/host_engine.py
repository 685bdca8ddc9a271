"""The engine whose walks are drawn on the host, for the CPU kernel or for the static program."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

from pgl_dist.models.skipgram.engine import Step, report_steps
from pgl_dist.models.skipgram.feed import TileFeed
from pgl_dist.models.skipgram.replica import Replica
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.tables.sharding import Sharding
from pgl_dist.training.trainer import StepReport


class HostEngine:
    """`steps` has one step for each model of the job, and all train on the same walks."""

    def __init__(
        self, feed: TileFeed, steps: Sequence[Step], rule: UpdateRule, sharding: Sharding
    ) -> None:
        self._feed, self._steps, self._rule, self._sharding = feed, steps, rule, sharding
        self._replicas = [step for step in steps if isinstance(step, Replica)]
        self._pairs = feed.layout.pairs() * len(steps)
        self.tiles_per_call = steps[0].tiles_per_call

    def run(self, plan: Iterable[range]) -> Generator[StepReport, None, None]:
        with closing(self._feed.stream(plan)) as stream:
            asked = time.perf_counter()
            for steps, tiles in stream:
                given = time.perf_counter()
                rates, keys = self._rule.rates(steps), self._rule.rounding_keys(steps)
                loss = sum(step.train(tiles, rates, keys) for step in self._steps)
                agree = self._sharding.agree_after(steps.stop, self._feed.steps_per_epoch)
                for replica in self._replicas if agree else []:
                    replica.merge()
                seconds = {"sample": given - asked, "step": time.perf_counter() - given}
                pairs, ranks = self._pairs[tiles.shapes], self._sharding.group.size
                yield report_steps(steps, loss, pairs, ranks, seconds, agree)
                asked = time.perf_counter()
