"""Loads a GNN job's graph, whole or as one part a rank, and holds its test edges out."""

from dataclasses import dataclass
from pathlib import Path

from pgl_dist.data.load import load_dataset
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.held_out import HeldOut
from pgl_dist.evaluation.holdout import hold_out
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.partition.load import load_part
from pgl_dist.partition.part import Part
from pgl_dist.partition.split import load_with_split
from pgl_dist.training.trainer import Inputs


@dataclass(frozen=True)
class JobData:
    loaded: Graph | Path  # as `Trainer.data`
    seen: Seen
    held: HeldOut | None = None  # with task=link

    @property
    def graph(self) -> Graph | None:
        """What training sees, unless the ranks hold only their parts."""
        if self.held:
            return self.held.trained_on
        return self.loaded if isinstance(self.loaded, Graph) else None

    @property
    def seen_labels(self) -> Seen:
        """With task=link no label is scored, so the split may keep every node."""
        return Seen() if self.held else self.seen


def load_whole(config: GnnKeys, inputs: Inputs, group: Group) -> JobData:
    if config.task != "link":
        graph = group.first_on_each_host(lambda: load_with_split(config, inputs.graph))
        return JobData(graph, inputs.seen(config, graph))
    if inputs.graph is None and is_partition_folder(config.dataset):
        raise UserError(
            "task=link holds edges out before the graph is cut into parts. Set dataset= to the "
            f"graph that {config.dataset} was made from."
        )
    graph = group.first_on_each_host(lambda: load_dataset(config, inputs.graph))
    if not graph.num_edges:
        raise UserError("The graph has no edges to learn from. Check dataset=.")
    seen = inputs.seen(config, graph)
    table = inputs.objects.get("test_edges")
    held = hold_out(graph, config, seen, inputs.held_out, config.valid_holdout, table)
    group.wait()
    return JobData(graph, seen, held)


def load_parted(
    config: GnnKeys, inputs: Inputs, group: Group, hops: int | None = None, balance: str = "nodes"
) -> tuple[JobData, Part]:
    """`hops` and `balance` are as in `load_part`."""
    if config.task != "link" and inputs.graph is None:
        loaded, part = load_part(config, group, hops, balance)
        return JobData(loaded, inputs.seen(config, loaded)), part
    data = load_whole(config, inputs, group)
    _, part = load_part(config, group, hops, balance, data.graph)
    return data, part
