"""Learning from edges: the two ends of an arc should score higher than a random pair.

Such a model is scored on held-out edges, beside the count of common neighbours.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from pgl_dist._native.neighbors import pair_loss
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.held_out import HeldOut
from pgl_dist.evaluation.links import (
    cosine_metrics,
    list_metrics,
    pair_metrics,
    warn_if_below_popularity,
)
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.network import Network
from pgl_dist.models.gnn.ops.interface import Tensor
from pgl_dist.models.gnn.ops.native import known_loss
from pgl_dist.models.gnn.tasks.task import (
    TEST,
    VALID,
    EvaluatedModel,
    Loss,
    Scores,
    Scoring,
    chosen_metric,
    no_loss,
)
from pgl_dist.ranking.scorers import DotScorer
from pgl_dist.sampling.edge_batches import Pairs, PairSampler

paddle = import_paddle()

_METRICS = ("auc", "mrr")
_ENTRIES_A_RUN = 1 << 22


class PairTask:
    """Its targets are the `Pairs` that `sampler` makes of a batch of arcs."""

    ratio_names = ("loss", "pair_accuracy")

    def __init__(self, out_size: int, sampler: PairSampler, threshold: float = 0.0) -> None:
        """`threshold` is the dot product at which an edge is as likely as none."""
        self.out_size, self.sampler, self.threshold = out_size, sampler, threshold

    def prepare(self, model: Network) -> None:
        if model.hook("loss"):
            raise UserError(
                "The model's loss() takes labelled nodes, and this job learns from edges. Remove "
                "that method, or train on labels."
            )

    def loss(self, model: Network, outputs: Tensor, targets: Pairs, total: int) -> Loss:
        """`outputs` are those of `targets.rows`. `total` counts the step's arcs over all ranks."""
        ops, count = model.ops, float(targets.others.size)
        scale = 1 / (total * targets.others.shape[1])
        if not count:
            tensor, summed, hits = no_loss(model, outputs), 0.0, 0.0
        elif ops.engine == "native" and not self.threshold:
            vectors = ops.array(outputs)
            summed, hits, gradient = pair_loss(vectors, targets.sources, targets.others, scale)
            tensor = known_loss(outputs, summed * scale, gradient)
        else:
            tensor, hits = paddle_pair_loss(outputs, targets, self.threshold)
            tensor, summed = tensor * scale, tensor.item()
        return Loss(tensor, {"loss": (summed, count), "pair_accuracy": (hits, count)})


def paddle_pair_loss(outputs: Tensor, pairs: Pairs, threshold: float = 0.0) -> tuple[Tensor, float]:
    """The summed loss as a tensor, and the number of pairs on the right side of the threshold."""
    sources = paddle.gather(outputs, paddle.to_tensor(pairs.sources)).unsqueeze(1)
    others = paddle.gather(outputs, paddle.to_tensor(pairs.others.ravel()))
    scores = (sources * others.reshape([*pairs.others.shape, -1])).sum(axis=2)
    signs = np.where(np.arange(pairs.others.shape[1]), -1, 1).astype(np.float32)
    margins = (scores - threshold) * paddle.to_tensor(signs)
    return paddle.nn.functional.softplus(-margins).sum(), float((margins > 0).astype("int64").sum())


class LinkScoring(Scoring):
    """A pair's score is the dot product of its two outputs. Rank 0 does the scoring."""

    baseline = "counting common neighbours"
    advice = (
        " Start from the recipe gcn_link, and train for longer. If the features say little about "
        "links, remove features=."
    )

    def __init__(self, config: GnnKeys, held: HeldOut, group: Group) -> None:
        self._held, self._group, self._threads = held, group, config.threads or 1
        self._tests = {role: t for role, t in ((VALID, held.valid), (TEST, held.test)) if t}
        self.can_validate = VALID in self._tests
        if self._tests or config.metric != "auto":
            self.metric = chosen_metric(config.metric, _METRICS, "task=link")
        self._baselines: dict[tuple[int, bool], dict[str, float]] = {}

    def score(self, model: EvaluatedModel, roles: Sequence[int], final: bool) -> dict[int, Scores]:
        measure = partial(self._measure, model.on_first(), final)
        return {
            role: Scores(*self._group.on_first(partial(measure, role)))
            for role in roles
            if role in self._tests
        }

    def protocol(self) -> dict[str, str]:
        return self._held.protocol

    def _measure(self, vectors: np.ndarray, final: bool, role: int) -> list[dict[str, float]]:
        """The fields of `Scores`."""
        test, read = self._tests[role], vectors.__getitem__
        scorer = DotScorer(read, read)
        complete = final and role == TEST
        ranked = complete or self.metric == "mrr"
        if not ranked:  # the rankings are a hundred times the work of the AUC
            test = replace(test, rankings=test.rankings[:1])
        if (role, ranked) not in self._baselines:
            graph = self._held.known if role == TEST else self._held.trained_on
            self._baselines[role, ranked] = pair_metrics(CommonNeighbors(graph), test)
        values, baselines = pair_metrics(scorer.pairs, test), self._baselines[role, ranked]
        others = {}
        if complete:  # by the names that the embeddings' scores have
            others = values | cosine_metrics(read, test)
            others |= {f"common_neighbors_{name}": value for name, value in baselines.items()}
            others |= list_metrics(test, self._held.known, scorer, self._threads)
            warn_if_below_popularity(others)
        names = _METRICS if ranked else _METRICS[:1]
        return [{n: values[n] for n in names}, {n: baselines[n] for n in names}, {}, others]


class CommonNeighbors:
    """Counts the other nodes that both ends of a pair have an edge with, in either direction."""

    def __init__(self, graph: Graph) -> None:
        arrays = (np.ones(len(graph.neighbors), bool), graph.neighbors, graph.offsets)
        linked = sparse.csr_matrix(arrays, (graph.num_nodes, graph.num_nodes))
        self._linked = linked + linked.T if graph.directed else linked

    def __call__(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        degrees, counts = np.diff(self._linked.indptr), np.empty(len(sources), np.float32)
        entries = np.cumsum(degrees[sources] + degrees[targets] + 1, dtype=np.int64)
        cuts = np.flatnonzero(np.diff(entries // _ENTRIES_A_RUN)) + 1
        for run in np.split(np.arange(len(sources)), cuts):
            both = self._linked[sources[run]].multiply(self._linked[targets[run]])
            counts[run] = both.getnnz(axis=1)
        return counts
