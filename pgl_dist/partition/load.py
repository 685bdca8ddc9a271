"""Loads a dataset that is cut into parts, or is to be: one rank's part of it, or all."""

import logging
from pathlib import Path

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.partition import PartitionKeys
from pgl_dist.data.load import load_dataset
from pgl_dist.distributed.agreement import require_agreement
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.partition import cache
from pgl_dist.partition.folder import PartitionFolder, is_partition_folder, read_whole
from pgl_dist.partition.greedy import assign_training_nodes
from pgl_dist.partition.part import Part, whole_part
from pgl_dist.partition.plan import Plan, require_room
from pgl_dist.partition.split import load_with_split
from pgl_dist.storage.versions import digest

log = logging.getLogger(__name__)


def load_part(
    keys: PartitionKeys,
    group: Group,
    hops: int | None = None,
    balance: str = "nodes",
    graph: Graph | None = None,
) -> tuple[Graph | Path, Part]:
    """The whole graph or its partition folder, and this rank's part. Call it on every rank.

    `hops` is how far the job samples, if it does, which only the greedy method uses. `balance` is
    the job's default for `partition_balance`. A `graph` that all ranks hold replaces the dataset.
    """
    if graph is None and is_partition_folder(keys.dataset):
        folder = _fitting_folder(keys, group.size, hops)
    elif group.size == 1:
        whole = load_with_split(keys) if graph is None else graph
        return whole, whole_part(whole)
    else:
        # The job's seed is left out, so that all seeds share one cached copy.
        plan = Plan.of(keys, group.size, 1 if hops is None else hops, seed=0, balance=balance)
        folder = _cached(graph, keys, plan, group)
    part = folder.read(group.rank)
    content = digest({name: folder.marker[name] for name in ("graph", "by_part")})
    advice = "Run pgl-dist partition once, copy its output to every host, and set dataset= to it."
    require_agreement(group, {"parts (by fingerprint)": content}, advice)
    return folder.path, part


def load_uncut(keys: DataKeys, given: Graph | None = None) -> Graph:
    """As `load_dataset`, but the dataset may also be a partition folder."""
    if given is None and is_partition_folder(keys.dataset):
        return read_whole(str(keys.dataset))
    return load_dataset(keys, given)


def load_closures(
    keys: PartitionKeys, given: Graph | None, parts: int, hops: int
) -> tuple[Graph, np.ndarray]:
    """The whole graph, and the part that PaGraph's method gives each of its training nodes."""
    if given is not None or not is_partition_folder(keys.dataset):
        graph = load_with_split(keys, given)
        require_room(graph, parts)
        train = graph.split.train if graph.split else graph.nodes
        return graph, assign_training_nodes(graph, train, parts, hops)
    folder = _fitting_folder(keys, parts, hops)
    if folder.plan.method != "greedy":
        raise UserError(
            f"{folder.path} was made with partition_method={folder.plan.method}, and "
            f"layout=closure needs greedy. Make it again with partition_method=greedy hops={hops}."
        )
    graph = read_whole(folder.path)
    owners = np.empty(graph.num_nodes, np.int32)
    for part in map(folder.read, range(parts)):
        owners[part.rows[: part.size]] = part.index
    return graph, owners[graph.split.train] if graph.split else owners


def _cached(graph: Graph | None, keys: DataKeys, plan: Plan, group: Group) -> PartitionFolder:
    """One rank on each host cuts the graph."""
    path = None
    if group.local_rank == 0:
        if graph is None:
            path = str(cache.cached_partitions_by_child(keys, plan))
        else:
            path = str(cache.cached_partitions(graph, plan))
        log.info("The graph's %d %s parts are cached in %s.", plan.parts, plan.method, path)
    return PartitionFolder.open(group.gather_json(path)[group.rank - group.local_rank])


def _fitting_folder(keys: PartitionKeys, parts: int, hops: int | None) -> PartitionFolder:
    folder = PartitionFolder.open(str(keys.dataset))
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
    asked = {name: getattr(keys, name) for name in made} | cache.given_data_keys(keys)
    weighted = "weights.npy" in folder.files(0)
    made |= {"directed": folder.marker["directed"], "weighted": weighted}
    made |= folder.marker["data_keys"]
    for name, value in asked.items():
        settled = name in ("dataset", "normalize_features", "task")
        if not settled and not _agree(value, made.get(name)):
            raise UserError(
                f"{folder.path} was not made with {name}={value}. Remove that key, or {again} it."
            )
    return folder


def _agree(asked: object, made: object) -> bool:
    """A run's config.yaml names files in full, and the folder as they were typed."""
    if asked in (None, made):
        return True
    return isinstance(made, str) and asked == str(Path(made).expanduser().resolve())
