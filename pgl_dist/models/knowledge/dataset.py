"""Reads a job's triples, and sees to it that none of the held-out ones is trained on."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist._native.knowledge import Facts
from pgl_dist.data.notes import counted, note
from pgl_dist.data.triples.files import read_parts
from pgl_dist.data.triples.named import NamedTriples
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.graph.id_hashes import draws, id_hashes, pair_hashes
from pgl_dist.graph.ids import NodeIds, number_nodes
from pgl_dist.graph.store import is_store
from pgl_dist.models.knowledge.keys import TABLE_KEYS, TripleKeys
from pgl_dist.models.knowledge.triples import PARTS, SPEC, KnowledgeGraph, Triples
from pgl_dist.sampling.keys import stream_key

log = logging.getLogger(__name__)

_USUAL_SHARE = 0.05
# Of a drawn part. Each is ranked against all entities, so a graph of very many gets fewer.
_MOST_HELD_OUT, _FEWEST_OF_THE_MOST, _MOST_SCORES = 10_000, 1_000, 1e9


def load_knowledge(keys: TripleKeys, given: Any = None) -> KnowledgeGraph:
    """From the keys' dataset, or from what Python has `given`: a table, a list of triples, a dict
    of those by part, or a Graph whose edges have relations."""
    source = keys.dataset if given is None else given
    if source is None:
        raise UserError(
            "No triples were given. Set dataset= to a file of `head, relation, tail` rows, or to a "
            "folder with train, valid and test files."
        )
    if isinstance(source, str) and is_store(folder := Path(source).expanduser()):
        source = open_graph(folder)
    if not isinstance(source, Graph):
        data = _numbered(read_parts(source, keys))
    else:
        if stated := [name for name in TABLE_KEYS if keys.is_set(name)]:
            raise UserError(f"The graph is read already, so the key '{stated[0]}' has no use.")
        data = KnowledgeGraph.of_graph(source)
        if SPEC in source.spec and keys.split is None and keys.split_seed is None:
            return data
        data = _with_drawn_parts_returned(data)
    return _with_all_parts(without_repeats(data), keys)


def _numbered(parts: Mapping[str, NamedTriples]) -> KnowledgeGraph:
    entities, relations, numbered = number_triples(list(parts.values()))
    by_part = dict(zip(parts, numbered, strict=True))
    train, valid, test = (by_part.get(part, Triples.none()) for part in PARTS)
    if train.weights is None:  # or the stored run would pass for one with weights
        valid, test = (replace(part.without_zeros(), weights=None) for part in (valid, test))
    return KnowledgeGraph(entities, relations, train, valid, test, (), parts["train"].layout)


def number_triples(
    parts: list[NamedTriples], known: KnowledgeGraph | None = None
) -> tuple[NodeIds, NodeIds, list[Triples]]:
    """The names of all entities and all relations, with those that are `known`, and each part."""
    ends = [column for part in parts for column in (part.heads, part.tails)]
    kinds = [part.relations for part in parts]
    entities, rows = number_nodes(ends + ([known.entities.values] if known else []))
    relations, codes = number_nodes(kinds + ([known.relations.values] if known else []))
    numbered = [
        Triples(rows[2 * at], codes[at], rows[2 * at + 1], part.weights)
        for at, part in enumerate(parts)
    ]
    return entities, relations, numbered


def _with_drawn_parts_returned(data: KnowledgeGraph) -> KnowledgeGraph:
    train = Triples.joined([data.train, *(getattr(data, part) for part in data.drawn)])
    valid = Triples.none() if "valid" in data.drawn else data.valid
    test = Triples.none() if "test" in data.drawn else data.test
    return replace(data, train=train, valid=valid, test=test, drawn=())


def without_repeats(data: KnowledgeGraph) -> KnowledgeGraph:
    """Each triple stands once, in the first part that has it."""
    kept: list[Triples] = []
    earlier: list[tuple[str, Facts]] = []
    for part in PARTS:
        given: Triples = getattr(data, part)
        if given.weights is not None and not given.weights.all():
            note(f"Left out {counted(int(np.sum(given.weights == 0)), 'triple')} of weight 0.")
            given = given.without_zeros()
        facts = data.facts_of(given)
        own = Triples.of_facts(facts)
        if len(own) < len(given):
            summed = "" if own.weights is None else ", and summed their weights"
            note(f"Merged {counted(len(given) - len(own), f'repeated {part} triple')}{summed}.")
        for other, other_facts in earlier:
            if (repeats := own.are_in(other_facts)).any():
                log.warning(
                    "%s of the %s triples are %s triples too, and are not scored.",
                    f"{repeats.sum():,}",
                    part,
                    other,
                )
                own = own.take(~repeats)
        kept.append(own)
        earlier.append((part, facts))
    if not len(kept[0]):
        raise UserError("There is no training triple of a weight above 0. Set weighted=false.")
    if kept[0].weights is not None and not np.isfinite(kept[0].weights).all():
        raise UserError("The weights of a repeated triple add up to more than a float32 holds.")
    return replace(data, train=kept[0], valid=kept[1], test=kept[2])


def _with_all_parts(data: KnowledgeGraph, keys: TripleKeys) -> KnowledgeGraph:
    lacking = tuple(part for part in PARTS[1:] if not len(getattr(data, part)))
    if not lacking:
        if keys.split or keys.split_seed is not None:
            raise UserError(
                "The dataset has its own valid and test files. Remove the split's keys."
            )
        return data
    usual = min(_USUAL_SHARE, most_held_out(len(data.entities)) / len(data.train))
    wanted = dict(zip(PARTS, keys.split or (0, usual, usual), strict=True))
    shares = [wanted[part] * (part in lacking) for part in PARTS[1:]]
    key = stream_key(keys.split_seed or 0, "triples")
    train, valid, test = draw_parts(data.train, id_hashes(data.entities), shares, key)
    valid = valid if "valid" in lacking else data.valid
    test = test if "test" in lacking else data.test
    return replace(data, train=train, valid=valid, test=test, drawn=lacking)


def most_held_out(entities: int) -> int:
    return int(np.clip(_MOST_SCORES / entities, _FEWEST_OF_THE_MOST, _MOST_HELD_OUT))


def draw_parts(
    triples: Triples, hashes: np.ndarray, shares: list[float], key: int
) -> tuple[Triples, Triples, Triples]:
    """`hashes` are by entity, and `shares` are those of validation and test.

    All triples between two entities go to one part, so no held-out triple has its mirror in
    training. A pair stays in training if an entity or a relation would otherwise have no triple.
    """
    pairs = pair_hashes(hashes[triples.heads], hashes[triples.tails])
    numbers = draws(pairs, key)
    # From opposite ends, so that a larger share of one part takes nothing from the other.
    is_valid, is_test = numbers >= 1 - shares[0], numbers < shares[1]
    kept = triples.take(~(is_valid | is_test))
    has_entity = np.zeros(len(hashes), bool)
    has_entity[kept.heads] = has_entity[kept.tails] = True
    has_relation = np.bincount(kept.relations, minlength=triples.relations.max() + 1) > 0
    is_covered = has_entity[triples.heads] & has_entity[triples.tails]
    is_covered &= has_relation[triples.relations]
    held = np.flatnonzero(is_valid | is_test)
    needed = held[np.isin(pairs[held], pairs[~is_covered])]
    is_valid[needed] = is_test[needed] = False
    is_valid &= ~is_test
    return triples.take(~(is_valid | is_test)), triples.take(is_valid), triples.take(is_test)
