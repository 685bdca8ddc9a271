"""Link prediction: trains on edges, and is scored on others that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from pgl_dist._native.sampling import Distribution
from pgl_dist.config.data import DataKeys
from pgl_dist.data.load import load_dataset
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.holdout import MOST_EDGES, LinkTest, pair_keys
from pgl_dist.evaluation.link_folder import write_links
from pgl_dist.evaluation.links import list_metrics, pair_metrics
from pgl_dist.evaluation.recall import warn_if_below_popularity
from pgl_dist.evaluation.split import split_edges
from pgl_dist.graph.graph import Graph
from pgl_dist.models.gnn.keys.model import GnnKeys
from pgl_dist.models.gnn.tasks.common_neighbors import CommonNeighbors
from pgl_dist.models.gnn.tasks.pairs import PairTask
from pgl_dist.models.gnn.tasks.task import TEST, VALID, EvaluatedModel, Scores, chosen_metric
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.ranking.scorers import DotScorer
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.edge_batches import Pairs, PairSampler
from pgl_dist.sampling.neighbors import distinct_rows

Config = TypeVar("Config", bound=GnnKeys)
_METRICS = ("auc", "mrr")
_DRAW_BITS = 30


def uniform_draws(items: np.ndarray, each: int, key: int) -> np.ndarray:
    """[items, each] numbers in [0, 1), which depend on the key and the int64 item alone."""
    draws = Distribution(2**_DRAW_BITS).draw(items, each, key)
    return draws.reshape(len(items), each) / 2**_DRAW_BITS


class TypedPairSampler(PairSampler):
    """An arc's negatives are drawn evenly from the nodes of its destination's type."""

    def __init__(self, graph: Graph, neg_num: int) -> None:
        self._num_nodes, self._each = graph.num_nodes, neg_num
        types = np.zeros(1, np.int32) if graph.types is None else graph.types.values
        # The nodes of a type have consecutive rows.
        starts = np.flatnonzero(np.diff(types, prepend=-1))
        self._bounds = np.append(starts, graph.num_nodes)

    def pairs(self, arcs: np.ndarray, share: slice, key: int) -> Pairs:
        sources, destinations = arcs[:, share]
        kinds = np.searchsorted(self._bounds, destinations[:, None], side="right")
        first, stop = self._bounds[kinds - 1], self._bounds[kinds]
        items = pair_keys(sources, destinations, self._num_nodes, ordered=True)
        negatives = first + uniform_draws(items, self._each, key) * (stop - first)
        ends = np.column_stack([sources, destinations, negatives.astype(np.int32)])
        rows, numbers = distinct_rows(ends.ravel(), self._num_nodes)
        numbers = numbers.reshape(ends.shape)
        return Pairs(rows, numbers[:, 0].copy(), numbers[:, 1:].copy())


@dataclass(frozen=True)
class HeldOut:
    whole: Graph
    known: Graph  # without the test edges
    trained_on: Graph  # without the validation edges too
    tests: dict[int, LinkTest]  # by role


def hold_edges_out(config: GnnKeys, given: Graph | None, group: Group) -> HeldOut:
    if given is None and config.dataset and is_partition_folder(config.dataset):
        raise UserError(
            "task=link holds edges out before the graph is cut into parts. Set dataset= to the "
            f"graph that {config.dataset} was made from."
        )
    whole = group.first_on_each_host(lambda: load_dataset(config, given))
    if not whole.num_edges:
        raise UserError("The graph has no edges to learn from. Check dataset=.")
    known, test = split_edges(whole, config)
    trained_on, valid = known, None
    if share := min(config.valid_holdout, MOST_EDGES / known.num_edges):
        keys = config.changed(holdout=share, test_edges=None, seed=config.seed + 1)
        try:
            trained_on, valid = split_edges(known, keys)
        except UserError as error:
            raise UserError(
                "No validation edges can be held out. Change valid_holdout, or set it to 0. "
                f"The cause: {error}"
            ) from None
    group.wait()
    tests = {role: each for role, each in ((VALID, valid), (TEST, test)) if each}
    return HeldOut(whole, known, trained_on, tests)


def for_loaded_graph(config: Config) -> Config:
    """Without the keys that read and scale the data, which have already done their work."""
    defaults = {name: field.default for name, field in DataKeys.model_fields.items()}
    return config.changed(**defaults | {"task": config.task})


class LinkPrediction(PairTask):
    """A pair's score is the dot product of its two outputs. Rank 0 does the scoring."""

    baseline = "counting common neighbours"
    advice = (
        " Start from the recipe gcn_link, and train for longer. If the features say little about "
        "links, remove features=."
    )
    # The mean dot product of random pairs cannot be negative, so 0 must already mean "no edge".
    threshold = 4.0

    def __init__(self, config: GnnKeys, held: HeldOut, group: Group) -> None:
        super().__init__(config.hidden_size, TypedPairSampler(held.known, config.neg_num))
        self._held, self._group, self._threads = held, group, config.threads or 1
        self.test_edges = held.tests[TEST].wanted if TEST in held.tests else None
        self.can_validate = VALID in held.tests
        if held.tests or config.metric not in (None, "auto"):
            self.metric = chosen_metric(config.metric, _METRICS, "task=link")
        self._baselines: dict[tuple[int, bool], dict[str, float]] = {}

    def score(self, model: EvaluatedModel, roles: Sequence[int], final: bool) -> dict[int, Scores]:
        read = model.on_first().__getitem__
        return {
            role: Scores(*self._group.on_first(partial(self._measure, read, role, final)))
            for role in roles
            if role in self._held.tests
        }

    def write(self, folder: RunFolder) -> None:
        test = self._held.tests.get(TEST)
        if test:
            self._group.on_first(lambda: write_links(folder.path, test, self._held.known))

    def _measure(self, read: Any, role: int, final: bool) -> list[dict[str, float]]:
        """The fields of `Scores`."""
        test, scorer = self._held.tests[role], DotScorer(read, read)
        ranked = self.metric == "mrr" or (final and role == TEST)
        if not ranked:  # the rankings are a hundred times the work of the AUC
            test = replace(test, rankings=test.rankings[:1])
        if (role, ranked) not in self._baselines:
            rival = self._seen_in_test if role == TEST else self._seen_in_validation
            self._baselines[role, ranked] = pair_metrics(rival, test)
        values, baselines = pair_metrics(scorer.pairs, test), self._baselines[role, ranked]
        others = {}
        if final and role == TEST:  # by the names that the embeddings' scores have
            others = values | {f"common_neighbors_{n}": v for n, v in baselines.items()}
            others |= list_metrics(test, self._held.known, scorer, self._threads)
            warn_if_below_popularity(others)
        names = _METRICS if ranked else _METRICS[:1]
        return [*({n: each[n] for n in names} for each in (values, baselines)), {}, others]

    @cached_property
    def _seen_in_test(self) -> CommonNeighbors:
        return CommonNeighbors(self._held.known)

    @cached_property
    def _seen_in_validation(self) -> CommonNeighbors:
        return CommonNeighbors(self._held.trained_on)
