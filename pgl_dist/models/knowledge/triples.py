"""Numbered triples, and a knowledge graph as a run stores it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgl_dist._native.knowledge import Facts
from pgl_dist.data.triples.named import Earlier, Layout
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.graph import Graph, build_graph, pair_keys
from pgl_dist.graph.ids import NodeIds

PARTS = ("train", "valid", "test")
TRIPLES_FORMAT = 1
SPEC = "triples"  # in `Graph.spec`


@dataclass(frozen=True)
class Triples:
    """int32 numbers of entities and of relations."""

    heads: np.ndarray
    relations: np.ndarray
    tails: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def none(cls) -> "Triples":
        return cls(*np.empty((3, 0), np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Triples"]) -> "Triples":
        """If only some have weights, the others' are 1."""
        columns = zip(*((part.heads, part.relations, part.tails) for part in parts), strict=True)
        heads, relations, tails = map(np.concatenate, columns)
        if all(part.weights is None for part in parts):
            return cls(heads, relations, tails)
        weights = [np.ones(len(p), np.float32) if p.weights is None else p.weights for p in parts]
        return cls(heads, relations, tails, np.concatenate(weights))

    @classmethod
    def of_facts(cls, facts: Facts) -> "Triples":
        """In the order of head, relation and tail, and without repeats."""
        forward = facts.relations % 2 == 0
        weights = facts.weights[forward] if len(facts.weights) else None
        return cls(
            arc_heads(facts)[forward], facts.relations[forward] // 2, facts.ends[forward], weights
        )

    def __len__(self) -> int:
        return len(self.heads)

    def take(self, chosen: np.ndarray | slice) -> "Triples":
        weights = None if self.weights is None else self.weights[chosen]
        return Triples(self.heads[chosen], self.relations[chosen], self.tails[chosen], weights)

    def sample(self, most: int, random: np.random.Generator) -> "Triples":
        if len(self) <= most:
            return self
        return self.take(np.sort(random.choice(len(self), most, replace=False)))

    def renumbered(self, entities: np.ndarray, relations: np.ndarray) -> "Triples":
        """Each array gives the new number for an old one."""
        heads, tails = entities[self.heads], entities[self.tails]
        return Triples(heads, relations[self.relations], tails, self.weights)

    def without_strangers(self) -> "Triples":
        """Leaves out those that `renumbered` has given a -1."""
        return self.take((self.heads >= 0) & (self.relations >= 0) & (self.tails >= 0))

    def without_zeros(self) -> "Triples":
        """The weight 0 makes it no triple."""
        return self if self.weights is None else self.take(self.weights > 0)

    def pairs(self) -> np.ndarray:
        """A number for each one's two entities, which is the same in either direction."""
        return pair_keys(np.minimum(self.heads, self.tails), np.maximum(self.heads, self.tails))

    def facts(self, num_entities: int, num_relations: int) -> Facts:
        columns = self.heads, self.relations, self.tails, self.weights
        return Facts(*columns, num_entities, num_relations, default_threads())

    def are_in(self, facts: Facts) -> np.ndarray:
        return facts.has(self.heads, 2 * self.relations, self.tails)

    def arcs(self) -> "Triples":
        """Each triple as a query for its tail, and then each as a query for its head.

        Here, as in Facts and in the table, relation r is 2 r and its inverse is 2 r + 1.
        """
        return Triples(
            np.concatenate([self.heads, self.tails]),
            np.concatenate([2 * self.relations, 2 * self.relations + 1]),
            np.concatenate([self.tails, self.heads]),
        )


def arc_heads(facts: Facts) -> np.ndarray:
    return np.repeat(np.arange(facts.num_entities, dtype=np.int32), np.diff(facts.offsets))


@dataclass(frozen=True)
class KnowledgeGraph:
    entities: NodeIds
    relations: NodeIds
    train: Triples
    valid: Triples
    test: Triples
    drawn: tuple[str, ...]  # the parts that were drawn from the training file
    layout: Layout  # see NamedTriples

    def facts_of(self, *parts: Triples) -> Facts:
        return Triples.joined(parts).facts(len(self.entities), len(self.relations))

    @cached_property
    def facts(self) -> Facts:
        """The training triples."""
        return self.train.facts(len(self.entities), len(self.relations))

    def as_earlier(self) -> Earlier:
        return Earlier(self.layout, self.entities, self.relations)

    def as_graph(self) -> Graph:
        """Its records are the three parts in turn. Its edges are those of training alone."""
        parts = [self.train, self.valid, self.test]
        whole = Triples.joined(parts)
        names = tuple(self.relations)
        records = EdgeRecords(whole.heads, whole.tails, whole.weights, whole.relations, names)
        train = self.train
        graph = build_graph(self.entities, train.heads, train.tails, train.weights, directed=True)
        spec = {
            "format": TRIPLES_FORMAT,
            "counts": list(map(len, parts)),
            "drawn": list(self.drawn),
            "layout": dict(self.layout),
        }
        return replace(graph, records=records, spec={SPEC: spec})

    @classmethod
    def of_graph(cls, graph: Graph) -> "KnowledgeGraph":
        """The reverse of `as_graph`. In any other graph, all triples are for training."""
        records = graph.records
        if records is None or records.relations is None:
            raise UserError(
                "The graph's edges have no relations, so they are no triples. Give the triples as "
                "dataset=, or set relation_column in load_graph."
            )
        spec = graph.spec.get(SPEC, {})
        if spec.get("format", 0) > TRIPLES_FORMAT:
            raise UserError("A later release has stored these triples. Upgrade pgl-dist.")
        whole = Triples(records.sources, records.relations, records.targets, records.weights)
        train, valid, _ = spec.get("counts", (len(whole), 0, 0))
        return cls(
            graph.ids,
            NodeIds(from_texts(records.relation_names)),
            whole.take(slice(train)),
            whole.take(slice(train, train + valid)),
            whole.take(slice(train + valid, None)),
            tuple(spec.get("drawn", ())),
            spec.get("layout", {}),
        )

    def __str__(self) -> str:
        return (
            f"{len(self.entities):,} entities, {len(self.relations):,} relations, and "
            f"{len(self.train):,} training, {len(self.valid):,} validation and {len(self.test):,} "
            "test triples"
        )
