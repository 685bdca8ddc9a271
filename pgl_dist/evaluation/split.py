"""The hold-out, for trainers that have no inputs."""

from pgl_dist.config.links import LinkKeys
from pgl_dist.evaluation.holdout import hold_out
from pgl_dist.evaluation.links import LinkTest
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.graph import Graph


def split_edges(graph: Graph, config: LinkKeys) -> tuple[Graph, LinkTest | None]:
    held = hold_out(graph, config, Seen())
    return held.known, held.test
