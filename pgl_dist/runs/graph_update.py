"""The part of an update that all models of a `Graph` share: the grown graph, keys and files."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.families import check_config
from pgl_dist.config.links import LinkKeys
from pgl_dist.config.run import RunKeys
from pgl_dist.data.growing import grow
from pgl_dist.data.new_edges import read_new_edges
from pgl_dist.data.spec import with_file_keys
from pgl_dist.devices.host import peak_rss_mb
from pgl_dist.errors import UserError
from pgl_dist.evaluation.seen import Seen, SeenByRun
from pgl_dist.graph.graph import (
    Graph,
    arc_places,
    arc_sources,
    build_graph,
    has_arcs,
    with_num_edges,
)
from pgl_dist.graph.store import fingerprint
from pgl_dist.ranking.relation import choose_relation
from pgl_dist.runs.contents import CONFIG, DATA
from pgl_dist.runs.seen import inherited_seen, write_seen
from pgl_dist.runs.update_job import Change, UpdateJob
from pgl_dist.storage.atomic import link_or_copy, sync
from pgl_dist.storage.tensor_file import write_tensors
from pgl_dist.storage.versions import read_run_marker

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run


@dataclass(frozen=True)
class GraphUpdate:
    """The new run holds nothing out: edges that the old one held out count as added."""

    run: "Run"  # the old one
    job: UpdateJob
    old: Graph  # that the old model has learned from
    graph: Graph  # with every node and edge
    rows: np.ndarray  # int32: the row in `graph` of each old row
    added: Graph  # of the same nodes as `graph`: the edges and the weight that `old` lacks
    began: float

    @classmethod
    def of(cls, run: "Run", job: UpdateJob, *, takes_features: bool = False) -> "GraphUpdate":
        began = time.perf_counter()
        whole, old = run.graph, run.training_graph
        if whole is None or old is None:
            raise UserError(f"The run {run.path} holds no graph. Train a full run on all the rows.")
        spec = with_file_keys(whole.spec, run.config)
        whole = with_num_edges(replace(whole, spec=spec), whole.num_edges)
        types = []
        if whole.types:
            relation = choose_relation(whole, {**run.config, "target_relation": None})
            types = [str(relation.source_type), str(relation.target_type)]
        keys, features = dict(job.keys), None
        if takes_features and (source := keys.pop("features", None)) is not None:
            from pgl_dist.data.nodes.later_features import read_later_features

            item_type = choose_relation(whole, run.config).target_type
            features = read_later_features(source, whole, item_type)
        raw = read_new_edges(job.rows, job.where, whole, types, keys)
        names = [raw.sources, raw.targets, *([] if raw.relations is None else [raw.relations])]
        job.take_rows(names, [raw.weights, raw.times, raw.ratings])
        adds_weights = whole.weighted and raw.times is None
        tested = None
        if adds_weights and run.link_test:
            tested = run.link_test.wanted[run.link_test.wanted[:, 1] >= 0]
        grown = grow(whole, raw, job.where, features, tested)
        # Rows that the old run only held out are new to its model.
        if grown.is_same and old.num_edges == whole.num_edges:
            raise UserError(f"{job.where}: the run has these rows already. Give only new ones.")
        if adds_weights:
            _refuse_whole_log(old, grown.added, grown.rows, job)
        added = grown.added
        if old is not run.graph:
            added = _with_held_out(added, whole, old, grown.rows)
        return cls(run, job, old, grown.graph, grown.rows, added, began)

    @cached_property
    def seen(self) -> Seen:
        """By the old run's inputs, and by the old run itself: the edges that dislikes removed."""
        inherited, dislikes = inherited_seen(self.run.path), self.graph.dislikes
        if dislikes is None:
            return inherited
        pairs = self.old_rows[dislikes]
        pairs = pairs[(pairs >= 0).all(axis=1)]
        pairs = pairs[has_arcs(self.old, pairs[:, 0], pairs[:, 1])]
        if not len(pairs):
            return inherited
        rows, ends = np.unique(pairs, return_inverse=True)
        sources, targets = ends.reshape(-1, 2).T.astype(np.int32)
        removed = build_graph(self.old.ids.take(rows), sources, targets)
        no_labels = np.empty(0, np.int32)
        own = SeenByRun(str(self.run.path), removed.ids, removed, no_labels, no_labels)
        return Seen((*inherited.by_run, own))

    @cached_property
    def old_rows(self) -> np.ndarray:
        """int32 by row of `graph`: its row in the old run, or -1 for a new node."""
        rows = np.full(self.graph.num_nodes, -1, np.int32)
        rows[self.rows] = np.arange(len(self.rows), dtype=np.int32)
        return rows

    @cached_property
    def config(self) -> RunKeys:
        """The old run's keys, made to train a full run on the new one's graph."""
        dropped = {*DataKeys.model_fields, *LinkKeys.model_fields} - {"target_relation"}
        dropped |= {"init_from", "freeze", "resume", "overwrite"}
        values = {name: value for name, value in self.run.config.items() if name not in dropped}
        values["dataset"] = str(self.job.folder.home / DATA)
        return check_config(values, str(self.run.path / CONFIG))

    def change(self, drift: float | None, detached_nodes: int = 0) -> Change:
        new_nodes = self.graph.num_nodes - len(self.rows)
        return Change(new_nodes, self.old.num_edges, self.added.num_edges, detached_nodes, drift)

    def begin(self) -> None:
        """For a model that takes no steps. It then writes its vectors, and calls `finish`."""
        folder = self.job.folder
        folder.begin(self.config, {"data": fingerprint(self.graph)}, keep=False)
        self.graph.save(folder.path / DATA)
        if self.seen:
            write_seen(folder.path, self.seen)
        folder.begin_results()
        folder.write_nodes(self.graph.ids, self.graph.labels)

    def finish(self, tensors: Mapping[str, np.ndarray], kept: Mapping[str, str]) -> None:
        """`kept` has, for further files of model/, their names in the old run's."""
        folder, model = self.job.folder, self.job.folder.path / "model"
        model.mkdir()
        checksums = dict(write_tensors(model, tensors))
        recorded = read_run_marker(self.run.path)["files"]
        for name, old_name in kept.items():
            link_or_copy(self.run.path / "model" / old_name, model / name)
            checksums[name] = recorded[f"model/{old_name}"]
        for path in (*model.iterdir(), model):
            sync(path)
        folder.cut_metrics(0)
        result = {
            "world_size": 1,
            "engine": "update",
            "device": "cpu",
            "loss": [],
            "epoch_seconds": [],
            "peak_rss_mb": [round(peak_rss_mb(), 1)],
            "phase_seconds": [{"update": round(time.perf_counter() - self.began, 4)}],
            "metrics": {},
            "protocol": {},
            "learned_labels": False,
            "warnings": [],
        }
        folder.write_result(result, checksums)


def _refuse_whole_log(old: Graph, added: Graph, rows: np.ndarray, job: UpdateJob) -> None:
    """Weights without times add to their edges', so the dataset itself would double them."""
    first_edges = job.earlier[0]["old_edges"] if job.earlier else old.num_edges
    if added.num_edges < first_edges or added.weights is None:
        return
    places, again = arc_places(added, rows[arc_sources(old)], rows[old.neighbors])
    same = np.isclose(added.weights[places[again]], np.asarray(old.weights)[again])
    arcs_an_edge = len(old.neighbors) / old.num_edges
    if again.sum() >= 0.99 * arcs_an_edge * first_edges and same.mean() > 0.5:
        raise UserError(
            f"{job.where}: it repeats the rows that the run was trained on, whose weights would "
            "then count twice. Give only the new rows."
        )


def _with_held_out(added: Graph, whole: Graph, trained_on: Graph, rows: np.ndarray) -> Graph:
    sources = arc_sources(whole)
    held = ~has_arcs(trained_on, sources, whole.neighbors)
    weights = None
    if added.weights is not None and whole.weights is not None:
        weights = np.concatenate([added.weights, whole.weights[held]])
    return build_graph(
        added.ids,
        np.concatenate([arc_sources(added), rows[sources[held]]]),
        np.concatenate([added.neighbors, rows[whole.neighbors[held]]]),
        weights,
        directed=added.directed,
    )
