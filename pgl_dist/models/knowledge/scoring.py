"""The models. Each makes a query's vector from a head and a relation, and compares it to a tail.

Column i of a row's first half and column i of its second half are a *pair*. A model says how the
head's pair (h0, h1) and the relation's (r0, r1) give the query's. That may be any function that is
linear in each of the two, plus constants. Every engine takes it from here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

TINY_SQUARE = 1e-12  # keeps a pair of zeros from being divided by


@dataclass(frozen=True)
class Scoring:
    pair: Callable[[Any, Any, Any, Any], tuple[Any, Any]]
    by_distance: bool = False  # the score is -|query - tail|^2 / 2, and otherwise their product
    unit_relations: bool = False  # a relation's pairs are scaled to the length 1

    @cached_property
    def terms(self) -> np.ndarray:
        """[k, a, b]: the factor of (h0, h1, 1)[a] * (r0, r1, 1)[b] in value k of the query."""
        corners = [(1, 0), (0, 1), (0, 0)]
        terms = np.array([[self.pair(*h, *r) for r in corners] for h in corners], np.float32)
        terms[:2] -= terms[2]
        terms[:, :2] -= terms[:, 2:]
        return np.ascontiguousarray(terms.transpose(2, 0, 1))

    def queries(self, heads: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Rows whose product with `candidates` is the score."""
        r0, r1 = np.hsplit(relations, 2)
        if self.unit_relations:
            lengths = np.sqrt(r0 * r0 + r1 * r1 + np.float32(TINY_SQUARE))
            r0, r1 = r0 / lengths, r1 / lengths
        h0, h1 = np.hsplit(heads, 2)
        queries = np.hstack(self.pair(h0, h1, r0, r1))
        if not self.by_distance:
            return queries
        return np.column_stack([queries, np.ones(len(queries), np.float32), _offsets(queries)])

    def candidates(self, entities: np.ndarray) -> np.ndarray:
        if not self.by_distance:
            return np.ascontiguousarray(entities)
        return np.column_stack([entities, _offsets(entities), np.ones(len(entities), np.float32)])


def _offsets(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(-np.einsum("ij,ij->i", vectors, vectors) / 2)


def _complex_product(h0: Any, h1: Any, r0: Any, r1: Any) -> tuple[Any, Any]:
    return h0 * r0 - h1 * r1, h0 * r1 + h1 * r0


MODELS = {
    # Trouillon et al., ICML 2016
    "complex": Scoring(_complex_product),
    # Yang et al., ICLR 2015
    "distmult": Scoring(lambda h0, h1, r0, r1: (h0 * r0, h1 * r1)),
    # Bordes et al., NeurIPS 2013
    "transe": Scoring(lambda h0, h1, r0, r1: (h0 + r0, h1 + r1), by_distance=True),
    # Sun et al., ICLR 2019
    "rotate": Scoring(_complex_product, by_distance=True, unit_relations=True),
}
