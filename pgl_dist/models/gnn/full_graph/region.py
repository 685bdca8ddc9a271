"""One rank's share of a graph or of a subgraph, and the boundary rows that it exchanges."""

from dataclasses import dataclass, replace

import numpy as np

from pgl_dist.distributed.exchange import all_to_all, exchange_counts
from pgl_dist.distributed.group import Group
from pgl_dist.models.gnn.neighbor_sum import Arcs
from pgl_dist.partition.part import Part
from pgl_dist.sampling.blocks import Block
from pgl_dist.sampling.edge_batches import uniform_draws


@dataclass(frozen=True, eq=False)
class Region:
    """The block's destinations are this rank's nodes, and its other sources are the boundary."""

    block: Block
    sent: np.ndarray  # int32: the destinations that other ranks need, grouped by rank
    send_counts: np.ndarray  # int64 [ranks]
    receive_counts: np.ndarray  # int64 [ranks]: the boundary is grouped by its owners

    @property
    def size(self) -> int:
        return self.block.num_destinations

    def extend(self, group: Group, own: np.ndarray) -> np.ndarray:
        """From a row for each destination to one for each source. Every rank must call it."""
        if group.size == 1:
            return own
        rows = np.empty((self.block.num_sources, *own.shape[1:]), own.dtype)
        rows[: self.size] = own
        all_to_all(group, own[self.sent], self.send_counts, self.receive_counts, rows[self.size :])
        return rows


def whole_region(part: Part, group: Group) -> Region:
    block = Block(
        part.offsets,
        part.neighbors,
        part.weights,
        part.rows,
        part.in_degree[: part.size],
        part.out_degree,
    )
    receive_counts = np.bincount(part.owners(part.halo), minlength=group.size)
    send_counts = exchange_counts(group, receive_counts)
    wanted = all_to_all(group, part.halo, receive_counts, send_counts)
    sent = (wanted - part.starts[part.index]).astype(np.int32)
    return Region(block, sent, send_counts, receive_counts)


def subgraph(region: Region, chosen: np.ndarray, group: Group) -> Region:
    """Only the `chosen` sources and the arcs between them, with the degrees that are then left."""
    part = _restricted(region, chosen, 1.0)
    block = part.block
    out_degree = np.bincount(block.sources, block.weights, block.num_sources).astype(np.float32)
    # Arcs are stored with their destinations, so a node's arcs out are counted on several ranks.
    elsewhere = all_to_all(group, out_degree[part.size :], part.receive_counts, part.send_counts)
    own = out_degree[: part.size] + np.bincount(part.sent, elsewhere, part.size).astype(np.float32)
    in_degree = Arcs.of(block).adjacency.totals()
    block = replace(block, in_degree=in_degree, out_degree=part.extend(group, own))
    return replace(part, block=block)


def sample_boundary(region: Region, rate: float, key: int, rescale: bool) -> Region:
    """Keeps each boundary node with probability `rate`.

    The draw depends on the key and the node alone, so both ends know it without a message. With
    `rescale`, arcs from the nodes drawn weigh 1 / rate times as much, which makes sums unbiased.
    """
    drawn = uniform_draws(region.block.rows.astype(np.int64), 1, key)[:, 0] < rate
    sends = drawn[region.sent]
    drawn[: region.size] = True
    return _restricted(region, drawn, 1 / rate if rescale else 1.0, sends)


def _restricted(
    region: Region, chosen: np.ndarray, outer_factor: float, sends: np.ndarray | None = None
) -> Region:
    block = region.block
    sends = chosen[region.sent] if sends is None else sends
    numbers = np.where(chosen, np.cumsum(chosen, dtype=np.int32) - 1, np.int32(-1))
    offsets, sources, weights = Arcs.of(block).adjacency.restricted(numbers, outer_factor)
    in_degree, out_degree = block.in_degree[chosen[: region.size]], block.out_degree[chosen]
    return Region(
        Block(offsets, sources, weights, block.rows[chosen], in_degree, out_degree),
        numbers[region.sent[sends]],
        _count_by_run(sends, region.send_counts),
        _count_by_run(chosen[region.size :], region.receive_counts),
    )


def _count_by_run(flags: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.array([run.sum() for run in np.split(flags, np.cumsum(lengths)[:-1])], np.int64)
