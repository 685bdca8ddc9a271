"""What all GNN trainers share: the learner, the choice of the best model, and the final scores."""

import logging
import time
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.link_folder import write_links
from pgl_dist.models.gnn.arc_sets import settle_sets
from pgl_dist.models.gnn.buffers import BufferPool
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.job_data import JobData
from pgl_dist.models.gnn.keys import GnnKeys, LearnerKeys
from pgl_dist.models.gnn.learner import Learner, graph_learner
from pgl_dist.models.gnn.network import Network
from pgl_dist.models.gnn.tasks.choose import Task
from pgl_dist.models.gnn.tasks.task import ROLE_NAMES, VALID, Scores, Scoring
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.run import load_run
from pgl_dist.runs.scores import write_scores
from pgl_dist.storage.chunks import row_runs
from pgl_dist.training.trainer import Inputs, Trainer

log = logging.getLogger(__name__)

Resolved = TypeVar("Resolved", bound=GnnKeys)
_LOWER_IS_BETTER = {"rmse"}
_NAMED_CLASSES = 5  # in a warning
_RARE_ADVICE = " For rare ones, set class_weight=balanced."


def job_keys(config: GnnKeys, schema: type[Resolved], inputs: Inputs, group: Group) -> Resolved:
    """With the defaults that depend on the machine, on other keys, or on an earlier run."""
    settled = config.dependent_defaults()
    if config.resume:
        stored = inputs.folder.stored_keys()
        names = [name for name in ("metric", "weight_unit") if getattr(config, name) == "auto"]
        settled |= {name: stored[name] for name in names if name in stored}
    else:  # a run that has begun goes on with the keys that it has
        _refuse_idle_keys(config, inputs.typed_keys, inputs.loading_keys)
        if config.init_from and config.weight_unit == "auto":
            settled["weight_unit"] = load_run(config.init_from).config.get("weight_unit", "auto")
        if config.init_from and config.edge_sets is None:
            settled["edge_sets"] = load_run(config.init_from).config.get("edge_sets") or []
    threads = config.threads or default_threads()
    return config.resolved(schema, **settled, device=group.device, threads=threads)


def _refuse_idle_keys(config: GnnKeys, typed: Collection[str], loading: Collection[str]) -> None:
    causes = {}
    if not config.uses_times:
        causes["time_column"] = (
            "this GNN uses times only to hold edges out, with holdout_by=time. To predict from "
            "earlier edges alone, use the recipe relational"
        )
    weighs_relations = config.can_weigh_relations and config.edge_sets != []
    if not (weighs_relations or config.target_relation or config.relation_column == "none"):
        causes["relation_column"] = (
            "all relations share this model's weights. To skip a column, name the two ends in "
            "columns=. To give a model the columns of edges, use the recipe relational"
        )
    if config.task == "link":
        names = ("labels", "label_column", "label_type", "split", "split_seed")
        causes |= dict.fromkeys(names, "task=link trains and scores on edges alone")
    causes |= {name: cause for name, cause in _idle_in_model(config).items() if name in typed}
    for name, cause in causes.items():
        # Once a table is loaded, relation_column=none looks like any other value.
        if config.is_set(name) or (name in loading and name != "relation_column"):
            raise UserError(f"Remove the key {name}. It would have no effect, since {cause}.")


def _idle_in_model(config: GnnKeys) -> dict[str, str]:
    """Keys that others leave with no effect, and why. A recipe or a stored config may hold them."""
    causes = {}
    if config.eval_every == 0:
        causes["metric"] = "eval_every=0 scores nothing"
    if not config.dropout:
        multiples = ("input_dropout", "attention_dropout")
        causes |= dict.fromkeys(multiples, "it is a multiple of dropout, which is 0")
    if config.built_in and config.num_layers == 1:
        if not config.learns_from_edges and config.aggregator != "pool":
            causes["hidden_size"] = "num_layers=1 has no hidden layer"
        if not config.input_dropout and not config.attention_dropout:
            causes["dropout"] = "num_layers=1 has no hidden layer, and input_dropout is 0"
    if config.model == "sage" and config.aggregator in (None, "mean"):
        causes["weight_unit"] = "a weighted mean is the same in any unit"
    if config.model == "sage" and config.aggregator != "gcn" and config.num_layers < 3:
        causes["residual"] = "GraphSAGE keeps a node's own row, and a residual needs num_layers=3"
    return causes


def _typical_weight(weights: np.ndarray | None, group: Group) -> float:
    """The geometric mean of the positive weights, which one huge weight hardly moves."""
    sums = np.zeros(2)
    if weights is not None:
        for run in row_runs(len(weights), 16):
            positive = weights[run][weights[run] > 0]
            sums += np.log(positive, dtype=np.float64).sum(), len(positive)
    logs, count = np.sum(group.gather_json(sums.tolist()), axis=0)
    return float(f"{np.exp(logs / max(count, 1)):.6g}")  # rounded, to be alike on any ranks


class ScoredTrainer(Trainer):
    """Keeps the weights that score best, and stores the final scores."""

    config: LearnerKeys
    scored_unit = "nodes"

    def __init__(self, learner: Learner[Any], scoring: Scoring, group: Group) -> None:
        if self.config.patience and not scoring.can_validate:
            raise UserError(
                "patience watches the validation score, and this job has nothing to validate on. "
                "Set patience=null, or give it a validation set."
            )
        self.learner, self.scoring, self.group = learner, scoring, group
        self.engine = learner.model.ops.engine
        self.buffers = BufferPool()  # of the steps; cleared for inference, which needs the memory

    @property
    def should_stop(self) -> bool:
        return self.config.patience is not None and self.learner.stalled >= self.config.patience

    def protocol(self) -> dict[str, str]:
        return {} if self.config.eval_every == 0 else self.scoring.protocol()

    def state_dict(self) -> Mapping[str, np.ndarray]:
        return self.learner.state_dict()

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        self.learner.load_state_dict(checkpoint)

    def persistables(self) -> Mapping[str, str]:
        return self.learner.persistables()

    def keep_if_best(self, scores: Mapping[int, Scores]) -> bool:
        """Whether the present weights are the ones to keep. Without validation they always are."""
        if VALID not in scores or self.scoring.metric is None:
            return True
        return self.learner.keep_if_best(self._merit(scores[VALID].values[self.scoring.metric]))

    def record(self, scores: Mapping[int, Scores]) -> dict[str, Any]:
        """An evaluation as metrics.jsonl has it."""
        record: dict[str, Any] = {}
        metric = self.scoring.metric
        for role, found in scores.items():
            if metric and metric in found.values:
                record["metric"] = metric
                record[ROLE_NAMES[role]] = found.values[metric]
                record[f"{ROLE_NAMES[role]}_baseline"] = found.baselines[metric]
        return record

    def conclude(self, folder: RunFolder, scores: Mapping[int, Scores]) -> dict[str, Any]:
        """Stores the final scores with their baselines, and returns the run's metrics."""
        metric = self.scoring.metric
        named = {ROLE_NAMES[role]: each for role, each in scores.items()}
        if not named or metric is None:
            return {}

        def flat(by_role: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
            chosen = {role: values[metric] for role, values in by_role.items() if metric in values}
            return chosen | {f"{r}_{n}": v for r in by_role for n, v in by_role[r].items()}

        role, last = list(named.items())[-1]
        baselines = flat({role: each.baselines for role, each in named.items()})
        detail = {"role": role, **last.detail}
        self.group.on_first(
            lambda: write_scores(folder.path, metric, self.scoring.baseline, baselines, detail)
        )
        self._warn_of_weakness(metric, role, last)
        return flat({role: each.values for role, each in named.items()}) | last.others

    def _merit(self, score: float) -> float:
        return -score if self.scoring.metric in _LOWER_IS_BETTER else score

    def _warn_of_weakness(self, metric: str, role: str, scores: Scores) -> None:
        if metric not in scores.values:
            log.warning("The %s nodes all have the same classes, so they have no %s.", role, metric)
        elif self._merit(scores.values[metric]) <= self._merit(scores.baselines[metric]):
            log.warning(
                f"The model's {role} {metric} is {scores.values[metric]:.4f}, which is no better "
                f"than {self.scoring.baseline} ({scores.baselines[metric]:.4f})."
                f"{self.scoring.advice}"
            )
        counts = (scores.detail.get(name, ()) for name in ("classes", "true", "right"))
        missed = [
            repr(name) for name, true, right in zip(*counts, strict=True) if true and not right
        ]
        if missed:
            names = ", ".join(missed[:_NAMED_CLASSES])
            if len(missed) > _NAMED_CLASSES:
                names += f" and {len(missed) - _NAMED_CLASSES} more"
            advice = "" if self.config.class_weight else _RARE_ADVICE
            log.warning(
                "The model finds none of the %s %s of class %s.%s",
                role,
                self.scored_unit,
                names,
                advice,
            )


class GnnTrainer(ScoredTrainer):
    config: GnnKeys
    learner: Learner[Network]

    def __init__(
        self,
        data: JobData,
        features: JobFeatures,
        task: Task,
        scoring: Scoring,
        in_size: int,
        weights: np.ndarray | None,
        inputs: Inputs,
        group: Group,
    ) -> None:
        """A subclass sets `config` first. `weights` are of this rank's share of the arcs."""
        config = self.config
        unit = _typical_weight(weights, group) if config.weight_unit == "auto" else config.unit
        names, arc_sets = settle_sets(config, data.graph or data.loaded, group)
        self.config = config.changed(metric=scoring.metric, weight_unit=unit, edge_sets=names)
        validates = scoring.can_validate and config.eval_every != 0
        self.data, self.seen, self._held = data.loaded, data.seen, data.held
        if data.held and data.held.test:
            self.test_edges = data.held.test.wanted
        self.task, self._features = task, features
        self.learns_labels = not data.held and (not config.learns_from_edges or validates)
        self.sample_unit = "arcs" if config.learns_from_edges else "nodes"
        super().__init__(graph_learner(self.config, in_size, task, inputs, group), scoring, group)
        self.learner.model.arc_sets = arc_sets

    def begin(self, folder: RunFolder) -> None:
        self._features.save()

    def conclude(self, folder: RunFolder, scores: Mapping[int, Scores]) -> dict[str, Any]:
        held = self._held
        if held and held.test:
            self.group.on_first(partial(write_links, folder.path, held.test, held.known))
        return super().conclude(folder, scores)


class Phases:
    """Times the parts of a step.

    A GPU runs behind its host, so a kernel's time falls to whichever phase next waits for it.
    `synchronize` waits at the end of each phase, which makes the times true and the step slower.
    """

    def __init__(self, names: Iterable[str], *, synchronize: bool = False) -> None:
        self.seconds = dict.fromkeys(names, 0.0)
        self._synchronize, self._since = synchronize, time.perf_counter()

    def end(self, name: str) -> None:
        if self._synchronize:
            import_paddle().device.synchronize()
        now = time.perf_counter()
        self.seconds[name] += now - self._since
        self._since = now
