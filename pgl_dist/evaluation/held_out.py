"""A job's graph after its hold-out, apart from holdout.py since most jobs hold nothing out."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pgl_dist.graph.graph import Graph

if TYPE_CHECKING:
    from pgl_dist.evaluation.links import LinkTest


@dataclass(frozen=True)
class HeldOut:
    known: Graph  # without the test edges
    trained_on: Graph  # without the validation edges too
    test: "LinkTest | None" = None
    valid: "LinkTest | None" = None
    protocol: dict[str, str] = field(default_factory=dict)  # for `Trainer.protocol`
    is_later: bool = True  # than all of training: the test, or without one the days to come
