"""What a job trains on, and what it is scored on."""

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.held_out import HeldOut
from pgl_dist.models.gnn.keys import GnnKeys, LearnerKeys, SampledConfig
from pgl_dist.models.gnn.tasks.classification import Classification
from pgl_dist.models.gnn.tasks.link import LinkScoring, PairTask
from pgl_dist.models.gnn.tasks.probe import ProbeScoring
from pgl_dist.models.gnn.tasks.regression import Regression
from pgl_dist.models.gnn.tasks.task import NodeTask, OwnLabels, Scoring
from pgl_dist.sampling.edge_batches import DegreeSampler, TypedSampler

Task = NodeTask | PairTask

# The mean dot product of random pairs cannot be negative, so 0 must already mean "no edge".
_LINK_THRESHOLD = 4.0


def choose_task(
    config: GnnKeys, held: HeldOut | None, labels: OwnLabels, in_degree: np.ndarray, group: Group
) -> tuple[Task, Scoring]:
    """`held` is for task=link. Only trainer=unsupervised reads `in_degree`, of all nodes."""
    if held:
        sampler = TypedSampler(held.known, config.neg_num)
        scoring = LinkScoring(config, held, group)
        return PairTask(config.hidden_size, sampler, _LINK_THRESHOLD), scoring
    if not config.learns_from_edges:
        task = node_task(config, labels, group)
        return task, task
    assert isinstance(config, SampledConfig)
    pairs = PairTask(config.hidden_size, DegreeSampler(in_degree, config.neg_num, config.neg_share))
    if any(group.gather_json(len(labels.train))):
        return pairs, ProbeScoring(node_task(config, labels, group), config.class_weight)
    idle = [name for name in ("metric", "class_weight", "task", "split") if config.is_set(name)]
    if idle and not config.resume:
        raise UserError(
            f"No training node has a label, so {' and '.join(idle)} would have no effect. Remove "
            "that, or set labels=."
        )
    return pairs, Scoring()


def node_task(config: LearnerKeys, labels: OwnLabels, group: Group) -> NodeTask:
    numeric = labels.train.dtype.kind == "f"
    if numeric and config.task != "regression":
        raise UserError(
            f"The labels ({', '.join(labels.names[:5])}) are measurements, not classes. Set "
            "task=regression, or set label_column= to a column of classes."
        )
    if labels.names and config.task == "regression" and not numeric:
        raise UserError(
            "task=regression needs numeric targets, and this graph's labels were read as classes. "
            "Give task=regression to load_graph or pgl-dist partition too."
        )
    return Regression(config, labels, group) if numeric else Classification(config, labels, group)
