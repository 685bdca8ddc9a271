"""What a job's traffic costs on a link, from the bytes and the calls that its ranks count."""

from dataclasses import dataclass
from statistics import mean
from typing import Any


@dataclass(frozen=True)
class Link:
    bytes_a_second: float  # of one rank, each way
    seconds_a_call: float
    # gloo's ranks swap rows by sending and then receiving. NCCL and all-reduces do both at once.
    one_way_at_a_time: bool = False


@dataclass(frozen=True)
class Traffic:
    """The mean of the ranks."""

    sent: float
    calls: float

    @classmethod
    def of(cls, result: dict[str, Any]) -> "Traffic":
        """From a run's result.json."""
        return cls(mean(result["bytes_sent"]), mean(result["collectives"]))

    def times(self, factor: float) -> "Traffic":
        """Rows move in pieces of a fixed size, so the calls too grow with the nodes."""
        return Traffic(factor * self.sent, factor * self.calls)

    def seconds_on(self, link: Link) -> float:
        ways = 2 if link.one_way_at_a_time else 1
        return ways * self.sent / link.bytes_a_second + self.calls * link.seconds_a_call
