"""Gives a trainer its own part of the job's graph."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.nodes.join import normalized
from pgl_dist.distributed.agreement import require_agreement
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.partition import cache
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder
from pgl_dist.partition.greedy import assign_training_nodes
from pgl_dist.partition.part import Part, whole_part
from pgl_dist.partition.plan import Plan, require_room
from pgl_dist.partition.split import load_with_split
from pgl_dist.partition.whole import read_whole

log = logging.getLogger(__name__)


def load_part(
    config: Any, graph: Graph | None, group: Group, hops: int | None = None, balance: str = "nodes"
) -> tuple[Graph | Path, Part]:
    """The whole graph or its partition folder, and this rank's part. Call it on every rank.

    `config` has the data keys and the partition keys.
    `hops` is how far the job samples, if it does, which only the greedy method uses. `balance` is
    the job's default for `partition_balance`.
    """
    if _names_folder(config, graph):
        folder = _fitting_folder(config, group.size, hops)
    elif group.size == 1:
        whole = load_with_split(config, graph)
        return whole, whole_part(whole)
    else:
        # The job's seed is left out, so that all seeds share one cached copy.
        plan = Plan.of(config, group.size, 1 if hops is None else hops, seed=0, balance=balance)
        folder = _cached_folder(config, graph, plan, group)
    part = folder.read(group.rank)
    if _names_folder(config, graph) and _lacks_normalizing(config, folder):
        edgeless = Graph(part.ids, part.offsets[:1], part.neighbors[:0], None, False, part.features)
        features = normalized(edgeless).feature_matrix
        part = replace(part, features=features, fingerprint=f"{part.fingerprint}-normalized")
    digest = hashlib.sha256(
        repr([folder.marker["graph"], folder.marker["by_part"]]).encode()
    ).hexdigest()
    advice = "Run pgl-dist partition once, copy its output to every host, and set dataset= to it."
    require_agreement(group, {"parts (by fingerprint)": digest[:16]}, advice)
    return folder.path, part


def load_closures(
    config: Any, graph: Graph | None, parts: int, hops: int
) -> tuple[Graph, np.ndarray]:
    """The whole graph, and the part that PaGraph's method gives each of its training nodes."""
    if not _names_folder(config, graph):
        graph = load_with_split(config, graph)
        require_room(graph, parts)
        train = graph.split.train if graph.split else graph.nodes
        return graph, assign_training_nodes(graph, train, parts, hops)
    folder = _fitting_folder(config, parts, hops)
    if folder.plan.method != "greedy":
        raise UserError(
            f"{folder.path} was made with partition_method={folder.plan.method}, and "
            f"layout=closure needs greedy. Make it again with partition_method=greedy hops={hops}."
        )
    graph = read_whole(folder.path)
    if _lacks_normalizing(config, folder):
        graph = normalized(graph)
    owners = np.empty(graph.num_nodes, np.int32)
    for part in map(folder.read, range(parts)):
        owners[part.rows[: part.size]] = part.index
    return graph, owners[graph.split.train] if graph.split else owners


def _names_folder(config: DataKeys, graph: Graph | None) -> bool:
    return graph is None and bool(config.dataset) and is_partition_folder(str(config.dataset))


def _lacks_normalizing(config: DataKeys, folder: PartitionFolder) -> bool:
    return config.normalize_features and not folder.normalized


def _cached_folder(config: Any, graph: Graph | None, plan: Plan, group: Group) -> PartitionFolder:
    path = None
    if group.local_rank == 0:
        if graph is None:
            path = str(cache.cached_partitions_by_child(config, plan))
        else:
            path = str(cache.cached_partitions(load_with_split(config, graph), plan))
        log.info("The graph's %d %s parts are cached in %s.", plan.parts, plan.method, path)
    return PartitionFolder.open(group.gather_json(path)[group.rank - group.local_rank])


def _fitting_folder(config: Any, parts: int, hops: int | None) -> PartitionFolder:
    folder = PartitionFolder.open(config.dataset)
    plan, again = folder.plan, "run pgl-dist partition again with"
    if plan.parts != parts:
        raise UserError(
            f"{folder.path} has {plan.parts} part(s), and this job has {parts} rank(s). "
            f"Use --ranks {plan.parts}, or {again} --parts {parts}."
        )
    if plan.method == "greedy" and hops not in (None, plan.hops):
        raise UserError(
            f"{folder.path} was made for {plan.hops} hop(s), and this job takes {hops}. "
            f"Change the number of layers, or {again} hops={hops}."
        )
    made = {f"partition_{name}": getattr(plan, name) for name in ("method", "objective", "balance")}
    asked = {name: getattr(config, name) for name in made} | cache.given_data_keys(config)
    weighted = "weights.npy" in folder.files(0)
    made |= {"directed": folder.marker["directed"], "weighted": weighted}
    made |= folder.marker["data_keys"]
    for name, value in asked.items():
        settled = name in ("dataset", "normalize_features", "task") or value == "numbers"
        if not settled and not _agree(value, made.get(name)):
            raise UserError(
                f"{folder.path} was not made with {name}={value}. Remove that key, or {again} it."
            )
    if folder.normalized and not config.normalize_features:
        log.info("%s holds normalised features, whatever normalize_features says.", folder.path)
    return folder


def _agree(asked: Any, made: Any) -> bool:
    """A run's config.yaml names files in full, and the folder as they were typed."""
    if asked in (None, made):
        return True
    return isinstance(made, str) and asked == str(Path(made).expanduser().resolve())
