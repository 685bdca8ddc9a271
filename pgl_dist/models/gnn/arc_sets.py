"""Which edge sets a block's arcs are in, so that a layer can have weights for each relation."""

import logging
from collections.abc import Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph, pair_keys
from pgl_dist.graph.node_data import NodeTypes
from pgl_dist.graph.relations import edge_sets, graph_edge_sets
from pgl_dist.graph.sets import EdgeSet
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.neighbor_sum import NeighborSum
from pgl_dist.partition.folder import PartitionFolder
from pgl_dist.sampling.blocks import Block, offsets_of

log = logging.getLogger(__name__)

MOST_SETS = 16  # each costs a layer one more product


class ArcSets:
    """It looks an arc up by its two ends, so it serves a block of any layout."""

    def __init__(self, names: Sequence[str], sets: Sequence[EdgeSet] = ()) -> None:
        """`sets` number their rows as the whole graph does."""
        self._count = len(names)
        chosen = [(names.index(each.name), each) for each in sets if each.name in names]
        keys = [np.empty(0, np.int64), *(pair_keys(e.targets, e.sources) for _, e in chosen)]
        numbers = np.repeat(np.array([0] + [n for n, _ in chosen], np.int16), list(map(len, keys)))
        joined = np.concatenate(keys)
        order = np.argsort(joined, kind="stable")
        self._keys, self._numbers = joined[order], numbers[order]
        self._split: WeakKeyDictionary[Block, list[Block]] = WeakKeyDictionary()

    def split(self, block: Block) -> list[Block]:
        """The arcs of each set. One weighs what it does in the mean over all of the block's."""
        if block not in self._split:
            self._split[block] = self._make(block)
        return self._split[block]

    def _make(self, block: Block) -> list[Block]:
        owners = np.repeat(np.arange(block.num_destinations), np.diff(block.offsets))
        shares = NeighborSum.of_kind("mean", block).destination_factor[owners]
        shares = shares if block.weights is None else shares * block.weights
        wanted = pair_keys(block.rows[owners], block.rows[block.sources])
        member = np.zeros((self._count, len(wanted)), bool)
        arcs, places = np.arange(len(wanted)), np.searchsorted(self._keys, wanted)
        while len(arcs) and len(self._keys):  # once for each relation that a pair has
            found = (places < len(self._keys)) & (
                self._keys.take(places, mode="clip") == wanted[arcs]
            )
            arcs, places = arcs[found], places[found]
            member[self._numbers[places], arcs] = True
            places += 1
        nodes = block.rows, block.in_degree, block.out_degree
        return [
            Block(offsets_of(kept)[block.offsets], block.sources[kept], shares[kept], *nodes)
            for kept in member
        ]


def settle_sets(config: GnnKeys, data: Graph | Path, group: Group) -> tuple[list[str], ArcSets]:
    """The value of the key `edge_sets` for a job's graph, and their arcs. Every rank calls it."""
    if config.edge_sets == [] or not config.can_weigh_relations:
        return [], ArcSets([])
    sets = graph_edge_sets(data) if isinstance(data, Graph) else _sets_of_parts(data, group)
    sizes = {each.name: len(each.sources) for each in sets}
    names = config.edge_sets
    if names is None:
        relations = {(each.relation, frozenset((each.source, each.target))) for each in sets}
        largest = sorted(sizes, key=lambda name: (-sizes[name], name))[:MOST_SETS]
        names = sorted(largest) if len(relations) > 1 else []
        if names:
            log.info("Of %d edge sets, these get weights: %s.", len(sizes), ", ".join(names))
    for name in names:
        if name not in sizes and not config.init_from:
            raise UserError(
                f"edge_sets: the graph has no '{name}'.{suggestion(name, sizes)} Its edge sets "
                f"are: {', '.join(list(sizes)[:20]) or 'none'}. Set edge_sets=[] to use none."
            )
    return names, ArcSets(names, sets)


_served: WeakKeyDictionary[Graph, tuple[list[str], ArcSets]] = WeakKeyDictionary()


def sets_to_predict_on(graph: Graph, names: list[str]) -> ArcSets:
    """They are kept, so that only the first prediction costs what the whole graph does."""
    if graph not in _served or _served[graph][0] != names:
        sets = graph_edge_sets(graph)
        if graph.num_edges and not any(each.name in names for each in sets):
            raise UserError(
                f"The model has weights for the edge sets {', '.join(names)}, and this graph has "
                "none of them. Give edges with their types and relations, as in training."
            )
        _served[graph] = names, ArcSets(names, sets)
    return _served[graph][1]


def _sets_of_parts(path: Path, group: Group) -> list[EdgeSet]:
    folder = PartitionFolder.open(path)
    marker, parts = folder.marker, range(folder.plan.parts)
    if not (marker.get("relations") or marker.get("types")):
        return []
    if not all(group.gather_json(all((path / f"part{index}").is_dir() for index in parts))):
        log.warning("Not every host has all parts, so all relations share their weights.")
        return []
    own = folder.arrays(0, ["types", "record_sources", "record_targets", "record_relations"])
    types = NodeTypes(own["types"], tuple(marker["types"])) if "types" in own else None
    if marker.get("relations"):
        records = EdgeRecords.from_arrays(own, marker["relations"])
        assert records is not None
        return edge_sets(records, types, marker["directed"])
    arcs = [folder.arrays(index, ["offsets", "neighbors", "rows"]) for index in parts]
    sources = [part["rows"][part["neighbors"]] for part in arcs]
    targets = [p["rows"][: len(p["offsets"]) - 1].repeat(np.diff(p["offsets"])) for p in arcs]
    return edge_sets(EdgeRecords(np.concatenate(sources), np.concatenate(targets)), types, True)
