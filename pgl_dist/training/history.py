"""The sums that a run keeps as it goes. They are part of a checkpoint."""

from dataclasses import dataclass, field
from typing import Any

from pgl_dist.training.trainer import StepReport


@dataclass
class Tally:
    """Step reports added up."""

    seconds: float = 0.0
    ratios: dict[str, list[float]] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)
    phases: dict[str, float] = field(default_factory=dict)  # this rank's seconds

    def add(self, report: StepReport, seconds: float) -> None:
        self.seconds += seconds
        for name, (total, count) in report.ratios.items():
            before = self.ratios.get(name, [0.0, 0.0])
            self.ratios[name] = [before[0] + total, before[1] + count]
        for sums, more in ((self.counts, report.counts), (self.phases, report.seconds)):
            for name, value in more.items():
                sums[name] = sums.get(name, 0.0) + value

    def summary(self) -> dict[str, Any]:
        return {
            **{name: total / n if n else 0.0 for name, (total, n) in self.ratios.items()},
            **{name: round(count) for name, count in self.counts.items()},
            "samples_per_second": round(self.counts["samples"] / max(self.seconds, 1e-9), 1),
            "seconds": round(self.seconds, 4),
            "phase_seconds": {name: round(value, 4) for name, value in self.phases.items()},
        }


@dataclass
class History:
    step: int = 0
    loss: list[float] = field(default_factory=list)  # by epoch
    epoch_seconds: list[float] = field(default_factory=list)
    since_log: Tally = field(default_factory=Tally)
    this_epoch: Tally = field(default_factory=Tally)
    metrics_size: int = 0  # bytes of metrics.jsonl
    evaluated_step: int = 0  # of the last evaluation
    ended_early: bool = False  # by `patience` or the callback: no more steps are to be taken
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "History":
        tallies = {name: Tally(**stored[name]) for name in ("since_log", "this_epoch")}
        return cls(**{**stored, **tallies})
