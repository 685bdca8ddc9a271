"""The recommender's trainer. An epoch tries one scaling of the matrix, and tunes its constants."""

import logging
from collections.abc import Generator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from pgl_dist.data.load import load_dataset
from pgl_dist.devices.host import default_threads
from pgl_dist.devices.memory import require_memory
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.holdout import hold_out
from pgl_dist.evaluation.link_folder import write_links
from pgl_dist.evaluation.links import link_metrics, warn_if_below_popularity
from pgl_dist.models.recommend.filter import Filter, Scaling
from pgl_dist.models.recommend.histories import Interactions
from pgl_dist.models.recommend.keys import RecommenderConfig
from pgl_dist.models.recommend.model import Model
from pgl_dist.models.recommend.new_items import described_items
from pgl_dist.models.recommend.tuning import (
    SCALINGS,
    TREND_POWERS,
    Trial,
    Tuner,
    first_constants,
    make_folds,
)
from pgl_dist.progress import phase
from pgl_dist.ranking.relation import choose_relation
from pgl_dist.ranking.scorers import runs_of_rows
from pgl_dist.runs.checkpoints import Checkpoint
from pgl_dist.runs.folder import RunFolder
from pgl_dist.sampling.keys import generator
from pgl_dist.storage.chunks import RowArray
from pgl_dist.training.trainer import Inputs, StepReport, Trainer

log = logging.getLogger(__name__)

_LEAST_GAIN = 1.01  # in NDCG, for a scaling to show that trying more may pay


class RecommenderTrainer(Trainer):
    config: RecommenderConfig
    sample_unit = "users"
    engine = "spectral"
    steps_per_epoch = 1
    scores_last = True

    def __init__(self, config: RecommenderConfig, inputs: Inputs, group: Group) -> None:
        if group.size > 1:
            raise UserError("The recipe `recommend` runs on the threads of one rank. Start one.")
        self.config, self._threads = config, config.threads or default_threads()
        whole = load_dataset(config, inputs.graph)
        log.info("%s", whole)
        self.data = whole
        self.seen = inputs.seen(config, whole)
        relation = choose_relation(whole, config.model_dump())
        # The filter scores no pair outside its relation, so no other is held out.
        keys = config.changed(target_relation=relation.name)
        table = inputs.objects.get("test_edges")
        self._held = hold_out(whole, keys, self.seen, inputs.held_out, table=table)
        self._graph, self._test = self._held.known, self._held.test
        self.test_edges = self._test.wanted if self._test else None
        relation = replace(relation, graph=self._graph)
        if relation.name:
            log.info("Recommending along %s.", relation.name)
        else:
            log.info(
                "The graph has no node types, so any node may be recommended to any other. For a "
                "log of users and items, set node_types=[user,item]."
            )
        has_features = config.features or "features" in inputs.loading_keys
        if has_features and not len(described_items(relation)):
            raise UserError(
                f"No {relation.target_type or 'node'} has features, and only those place new "
                "items. Give the items' table as features=, or remove it."
            )
        rows = len(relation.sources) + 2 * len(relation.targets)
        require_memory({"singular vectors": 8 * rows * config.embed_size}, "Lower embed_size.")
        self._interactions = Interactions(relation)
        self._scaling = SCALINGS[0]  # of the best trial so far
        is_timed = "recent" in self._interactions.views
        self._trend_power = TREND_POWERS[1] if is_timed and self._held.is_later else 0.0
        self._best: Trial | None = None  # after a resume it has no filters
        self._stalled = 0  # scalings in a row that have gained too little
        self._model: Model | None = None

    def protocol(self) -> dict[str, str]:
        return self._held.protocol

    def train(self, first_step: int) -> Generator[StepReport, None, None]:
        for scaling in SCALINGS[first_step : self.config.epoch]:
            before = self._best.ndcg if self._best else -1.0
            if self._tuner.users:
                with phase("Tuning"):
                    self._try(scaling)
            ndcg = self._best.ndcg if self._best else 0.0
            self._stalled = 0 if ndcg > _LEAST_GAIN * before else self._stalled + 1
            ratios = {"loss": (1 - ndcg, 1.0), "valid_ndcg@20": (ndcg, 1.0)}
            yield StepReport(1, ratios, {"samples": self._tuner.users})

    @property
    def should_stop(self) -> bool:
        return self._stalled >= self.config.patience

    def evaluate(self) -> dict[str, Any]:
        if self._test is None:
            return {}
        model = self._fitted()
        scores = link_metrics(self._test, self._graph, model.vectors, model.scorer(), self._threads)
        warn_if_below_popularity(scores, self.config.trainer)
        return scores

    def state_dict(self) -> Mapping[str, RowArray]:
        tuned = np.array([self._best.ndcg if self._best else -1.0])
        return {
            **self._fitted().tensors(),
            "valid_ndcg": tuned,
            "stalled": np.array([self._stalled]),
        }

    def load_state_dict(self, checkpoint: Checkpoint) -> None:
        def read(name: str) -> np.ndarray:
            return checkpoint.tensor(name).read()

        self._model = Model.of_tensors(read, self._interactions)
        self._scaling = self._model.filter.scaling
        self._trend_power = self._model.filter.trend_power
        self._stalled = int(read("stalled")[0])
        ndcg = float(read("valid_ndcg")[0])
        if ndcg >= 0:
            self._best = Trial([], self._model.constants, ndcg, [])

    def persistables(self) -> Mapping[str, str]:
        return {name: name for name in self._fitted().tensors()}

    def finish(self, folder: RunFolder, last: Checkpoint) -> dict[str, Any]:
        nodes = self._graph.num_nodes
        pieces = map(self._fitted().vectors, runs_of_rows(range(nodes)))
        folder.write_embeddings((nodes, self.config.embed_size), pieces)
        folder.write_nodes(self._graph.ids, self._graph.labels)
        if self._test:
            write_links(folder.path, self._test, self._graph)
        return {} if self.config.eval_every == 0 else self.evaluate()

    @cached_property
    def _tuner(self) -> Tuner:
        """It is given the training edges alone."""
        config, relation = self.config, self._interactions.relation
        # The folds are drawn as the test is. With times and no test, lists are for what comes next.
        by: Literal["random", "latest", "time"] = "time" if self._held.is_later else "latest"
        is_random = bool(config.holdout) and config.holdout_by == "random"
        if is_random or "recent" not in self._interactions.views:
            by = "random"
        folds = make_folds(relation, config.seed, by)
        if not folds:
            log.warning("There are too few edges to hold any out, so no constants are tuned.")
        return Tuner(folds, config.embed_size, config.seed, self._threads)

    def _try(self, scaling: Scaling) -> None:
        """Keeps the scaling if it is the best so far."""
        if self._best is None:
            trial = self._tuner.first_trial()
            self._trend_power = trial.filters[0].trend_power
        else:
            filters = self._tuner.filters(scaling, self._trend_power)
            if not self._best.filters:  # the job has resumed
                own = self._tuner.filters(self._scaling, self._trend_power)
                self._best = self._tuner.trial(own, self._best.constants)
            start = first_constants(filters[0], with_hops=True)
            trial = self._tuner.challenge(self._best, filters, start)
        if trial is not self._best:
            self._scaling, self._best, self._model = scaling, trial, None

    def _fitted(self) -> Model:
        """The best constants so far, on all the training edges."""
        if self._model is None:
            with phase("Fitting the filter and the vectors"):
                model = self._tuned_model(self._best) if self._best else self._plain_model()
                self._model = model.with_new_items(self._threads)
        return self._model

    def _plain_model(self) -> Model:
        filter = self._filter(generator(self.config.seed, "svd"))
        lists, vectors = (first_constants(filter, with_hops=hops) for hops in (True, False))
        return Model(filter, lists, vectors)

    def _tuned_model(self, best: Trial) -> Model:
        vectors = self._tuner.tune_vectors(best.filters)
        log.info(
            "NDCG@20 on edges held out of the training data: %.4f, and %.4f by the vectors alone.",
            best.ndcg,
            vectors.ndcg,
        )
        # A fold has nine tenths of the edges, so its singular vectors are nearly the final ones.
        return Model(self._filter(best.filters[0].basis), best.constants, vectors.constants)

    def _filter(self, start: np.random.Generator | np.ndarray) -> Filter:
        rank = self.config.embed_size
        filter = Filter.fit(self._interactions, self._scaling, rank, start, self._threads)
        return filter.with_trend(self._trend_power)
