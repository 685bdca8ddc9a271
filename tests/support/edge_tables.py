"""A small graph to write in many forms, and a way to do what a message advises."""

import re

import numpy as np
import pytest

from pgl_dist import UserError, load_graph
from pgl_dist.config.overrides import parse_overrides
from tests.support.graphs import arcs_of


def some_edges(name=str, *, nodes=30, count=80, seed=0):
    """Distinct (source, target) pairs without loops, in a random order."""
    pairs = [(a, b) for a in range(nodes) for b in range(nodes) if a != b]
    chosen = np.random.default_rng(seed).permutation(len(pairs))[:count]
    return [(name(pairs[k][0]), name(pairs[k][1])) for k in chosen]


def table_of(edges, row, header=""):
    """`row` is a format of a, b and the row's number k, or a function of them."""
    line = row if callable(row) else lambda a, b, k: row.format(a=a, b=b, k=k)
    return (header and header + "\n") + "".join(f"{line(*e, k)}\n" for k, e in enumerate(edges))


def edges_in(source, **keys):
    return set(arcs_of(load_graph(source, **{"directed": True, **keys})))


def advice(source, pattern, **keys):
    """The keys that the refusal of `source` spells out, where `pattern` finds them."""
    with pytest.raises(UserError, match=pattern) as refusal:
        load_graph(source, **keys)
    return parse_overrides(re.search(pattern, str(refusal.value))[0].split())
