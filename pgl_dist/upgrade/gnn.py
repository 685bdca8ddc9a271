"""The first release's GNN keys. Later runs store their `weight_unit` and their `metric`."""

from typing import Any

from pgl_dist.config.run import RunKeys
from pgl_dist.data.load import load_dataset
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn import FAMILY
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder
from pgl_dist.training.trainer import Inputs
from pgl_dist.upgrade.step import Earlier, Step


class GnnStep(Step):
    def keys(self, earlier: Earlier, keys: dict[str, Any]) -> None:
        if _is_first_gnn(earlier):
            keys["weight_unit"] = 1.0

    def resume(
        self, earlier: Earlier, config: RunKeys, inputs: Inputs, group: Group
    ) -> tuple[RunKeys, Inputs]:
        """Such a run chose by accuracy. With several labels a node, `auto` is the metric it had."""
        if not _is_first_gnn(earlier):
            return config, inputs
        if inputs.graph:
            labels = inputs.graph.labels
        elif config.dataset and is_partition_folder(config.dataset):
            labels = PartitionFolder.open(config.dataset).read(group.rank).labels
        else:
            labels = load_dataset(config).labels
        if labels and not labels.multi_label:
            config = config.changed(metric="accuracy")
        return config, inputs


def _is_first_gnn(earlier: Earlier) -> bool:
    return earlier.format == 1 and earlier.keys["trainer"] in FAMILY.trainers
