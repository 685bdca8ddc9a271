"""How to cut a graph, and the owner of each node that results."""

from dataclasses import dataclass

import numpy as np

from pgl_dist.config.partition import PartitionKeys
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.partition.greedy import greedy_owners
from pgl_dist.partition.part import roles_of


@dataclass(frozen=True)
class Plan:
    """A field that the method does not use is None."""

    parts: int
    method: str
    objective: str | None
    hops: int | None
    seed: int | None
    balance: str | None = None

    @classmethod
    def of(
        cls, keys: PartitionKeys, parts: int, hops: int, seed: int, balance: str = "nodes"
    ) -> "Plan":
        """`balance` is the job's default for `partition_balance`."""
        method = keys.partition_method or "metis"
        if method == "greedy":
            return cls(parts, method, None, hops, None)
        if method == "random":
            return cls(parts, method, None, None, seed)
        objective = keys.partition_objective or "volume"
        return cls(parts, method, objective, None, seed, keys.partition_balance or balance)


def require_room(graph: Graph, parts: int) -> None:
    if not 1 <= parts <= graph.num_nodes:
        raise UserError(
            f"A graph of {graph.num_nodes:,} nodes cannot be cut into {parts:,} parts. "
            f"Use from 1 to {graph.num_nodes:,} parts, and one rank for each."
        )


def assign_owners(graph: Graph, plan: Plan) -> np.ndarray:
    """The part of each row, with none left empty. Without a split, all nodes count as training."""
    from pgl_dist.partition.metis import fill_empty_parts, links_of, metis_owners, rebalance

    require_room(graph, plan.parts)
    owners = np.zeros(graph.num_nodes, np.int32)
    if plan.parts == 1:
        return owners
    training = roles_of(graph) == (0 if graph.split else -1)
    if plan.method == "random":
        order = np.random.default_rng(plan.seed).permutation(graph.num_nodes)
        # Dealt in turn, training nodes first, so that both counts are as even as can be.
        owners[order[np.argsort(~training[order], kind="stable")]] = graph.nodes % plan.parts
    elif plan.method == "greedy":
        owners = greedy_owners(graph, training, plan.parts, plan.hops or 0)
        fill_empty_parts(owners, training, plan.parts)
    else:
        links, amounts = links_of(graph), np.ones(graph.num_nodes, np.int64)
        if plan.balance == "edges":  # a part stores the arcs into its nodes
            amounts += np.bincount(graph.neighbors, minlength=graph.num_nodes)
        owners = metis_owners(links, amounts, plan.parts, str(plan.objective), plan.seed or 0)
        rebalance(links, owners, training, plan.parts)
    return owners
