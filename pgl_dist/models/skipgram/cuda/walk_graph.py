"""Puts on the device what walks.cu needs to draw a sampler's walks and negatives."""

import numpy as np

from pgl_dist._native.sampling import Walker
from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.joint_upload import upload_shares
from pgl_dist.graph.graph import Graph, out_weight
from pgl_dist.models.skipgram.samplers.deepwalk import DeepWalkSampler
from pgl_dist.models.skipgram.samplers.held import HeldSampler

DeviceGraph = dict[str, DeviceArray | None]  # by the kernels' parameter, and "negatives"


def graph_bytes(sampler: DeepWalkSampler | HeldSampler) -> int:
    if isinstance(sampler, DeepWalkSampler):
        return sum(a.nbytes for a in _whole_arrays(sampler).values() if a is not None)
    graph, plan = sampler.graph, sampler.plan
    alias_entries = plan.hands * plan.hand_rows + len(graph.neighbors) * graph.weighted
    return graph.offsets.nbytes + graph.neighbors.nbytes + 8 * alias_entries


def upload_graph(
    device: Device, sampler: DeepWalkSampler | HeldSampler, threads: int
) -> DeviceGraph:
    """Call it on all the `sharers` of a HeldSampler."""
    if isinstance(sampler, DeepWalkSampler):
        arrays = _whole_arrays(sampler)
        return {name: a if a is None else device.upload_once(a) for name, a in arrays.items()}
    group, shares = sampler.sharers, _own_arrays(sampler, threads)
    return {name: a if a is None else upload_shares(device, a, group) for name, a in shares.items()}


def _whole_arrays(sampler: DeepWalkSampler) -> dict[str, np.ndarray | None]:
    """Only node2vec reads the weights themselves."""
    graph, walker = sampler.graph, sampler.walker  # which has checked the graph
    reads_weights = graph.weighted and sampler.biased
    return {
        "offsets": graph.offsets,
        "neighbors": graph.neighbors,
        "alias": walker.alias() if graph.weighted else None,
        "negatives": sampler.negatives.alias(),
        "weights": graph.weights if reads_weights else None,
        "totals": out_weight(graph) if reads_weights else None,
    }


def _own_arrays(sampler: HeldSampler, threads: int) -> dict[str, np.ndarray | None]:
    """For a run of nodes. The rank checks and reads no more of the graph than their arcs."""
    graph, group = sampler.graph, sampler.sharers
    own = even_slice(len(graph.offsets), group.rank, group.size)
    offsets = graph.offsets[own.start : own.stop + 1]
    arcs = slice(offsets[0], offsets[-1])
    _check_share(graph, offsets, graph.neighbors[arcs])
    alias = None
    if graph.weighted and group.size == 1:
        alias = sampler.whole.walker.alias()
    elif graph.weights is not None:  # a node's table does not depend on where its arcs lead
        nowhere = np.zeros(arcs.stop - arcs.start, np.int32)
        alias = Walker(offsets - offsets[0], nowhere, graph.weights[arcs], threads).alias()
    return {
        "offsets": graph.offsets[own],
        "neighbors": graph.neighbors[arcs],
        "alias": alias,
        "negatives": sampler.own_negatives.alias(),
    }


def _check_share(graph: Graph, offsets: np.ndarray, neighbors: np.ndarray) -> None:
    """The kernels follow every offset and neighbour unchecked."""
    spans_arcs = graph.offsets[0] == 0 and graph.offsets[-1] == len(graph.neighbors)
    if not spans_arcs or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("offsets must rise from 0 to the number of arcs")
    if neighbors.view(np.uint32).max(initial=0) >= graph.num_nodes:  # as a negative one is
        raise IndexError("a neighbour is not a row of the graph")
