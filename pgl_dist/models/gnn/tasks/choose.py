"""Which task a job's labels call for."""

from collections.abc import Sequence

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.tasks.classification import Classification
from pgl_dist.models.gnn.tasks.node_task import NodeTask
from pgl_dist.models.gnn.tasks.regression import Regression

NODE_TASKS = {"classification": Classification, "regression": Regression}


def node_task(
    config: GnnKeys, names: Sequence[str], train: np.ndarray, valid: np.ndarray, group: Group
) -> NodeTask:
    """`train` and `valid` are `Labels.values` of this rank's nodes in those roles."""
    numeric = train.dtype.kind == "f"
    if numeric and config.task != "regression":
        raise UserError(
            f"The labels ({', '.join(names[:5])}) are measurements, not classes. Set "
            "task=regression, or set label_column= to a column of classes."
        )
    if config.task == "regression" and not numeric:
        raise UserError(
            "task=regression needs numeric targets, and this graph's labels were read as classes. "
            "Give task=regression to load_graph or pgl-dist partition too."
        )
    return NODE_TASKS[config.task](config, names, train, valid, group)
