"""`init_from`: entities and relations go on from an earlier run's, which are matched by name."""

import logging
from dataclasses import replace

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.models.knowledge.keys import KnowledgeConfig
from pgl_dist.models.knowledge.step import SQUARES
from pgl_dist.models.knowledge.tables import ENTITY_TABLE, RELATION_TABLE, ModelTables
from pgl_dist.models.knowledge.triples import KnowledgeGraph, Triples
from pgl_dist.runs.run import Run
from pgl_dist.runs.seen import inherited_seen, seen_by
from pgl_dist.storage.chunks import row_runs
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.joined import join_blocks
from pgl_dist.tables.store import Tables, block_name

log = logging.getLogger(__name__)


def stored_knowledge(run: Run) -> KnowledgeGraph:
    assert run.graph
    return KnowledgeGraph.of_graph(run.graph)


def keys_like(keys: KnowledgeConfig, source: Run) -> KnowledgeConfig:
    """Keys that are not set take the values that the source was trained with."""
    old = source.config
    if old.model != keys.model or keys.embed_size not in (None, old.get("embed_size")):
        raise UserError(
            f"init_from: {source.path} has model={old.model} embed_size={old.get('embed_size')}. "
            "Give a run of the recipe knowledge_graph, and the same two values."
        )
    names = ("embed_size", "penalty", "learning_rate")
    return keys.changed(**{name: old[name] for name in names if getattr(keys, name) is None})


def without_seen(data: KnowledgeGraph, source: Run) -> KnowledgeGraph:
    """Held-out triples that the source or its own sources may have learned from go to training.

    A triple that the source only validated on may validate again.
    """
    old, seen = stored_knowledge(source), seen_by(source)
    by_ancestors = inherited_seen(source.path)
    old_train, old_valid, old_test = _in_numbers_of(data, old)
    is_new_relation = old.relations.rows_of(data.relations.values) < 0

    def is_spent(part: str, learned: Triples, clean: Triples) -> np.ndarray:
        triples: Triples = getattr(data, part)
        ends = np.column_stack([triples.heads, triples.tails])
        were_edges = seen.edges(data.entities, ends)
        if part in data.drawn:  # these go by their pair, so that no mirror stays behind
            return were_edges | np.isin(triples.pairs(), learned.pairs())
        # Only pairs can be compared under a relation that may have been renamed, and for the
        # source's sources, which record no more. But what the source held out is clean.
        may_be_learned = were_edges & is_new_relation[triples.relations]
        may_be_learned |= by_ancestors.edges(data.entities, ends)
        may_be_learned &= ~triples.are_in(data.facts_of(clean))
        return may_be_learned | triples.are_in(data.facts_of(learned))

    spent_valid = is_spent("valid", old_train, Triples.joined([old_valid, old_test]))
    spent_test = is_spent("test", Triples.joined([old_train, old_valid]), old_test)
    count = int(spent_valid.sum() + spent_test.sum())
    if count:
        log.warning(
            "%s of the held-out triples are trained on instead, since %s may have learned from "
            "them.",
            f"{count:,}",
            seen.runs,
        )
    return _trained_on(data, spent_valid, spent_test)


def held_out_as(data: KnowledgeGraph, began_with: KnowledgeGraph) -> KnowledgeGraph:
    """What `without_seen` gave when a resumed run began. Its source may be gone by now."""
    _, valid, test = map(data.facts_of, _in_numbers_of(data, began_with))
    return _trained_on(data, ~data.valid.are_in(valid), ~data.test.are_in(test))


def _in_numbers_of(data: KnowledgeGraph, old: KnowledgeGraph) -> list[Triples]:
    """The three parts of `old`, without the triples that have a name which `data` lacks."""
    entities = data.entities.rows_of(old.entities.values)
    relations = data.relations.rows_of(old.relations.values)
    parts = old.train, old.valid, old.test
    return [part.renumbered(entities, relations).without_strangers() for part in parts]


def _trained_on(data: KnowledgeGraph, of_valid: np.ndarray, of_test: np.ndarray) -> KnowledgeGraph:
    train = Triples.joined([data.train, data.valid.take(of_valid), data.test.take(of_test)])
    valid, test = data.valid.take(~of_valid), data.test.take(~of_test)
    return replace(data, train=train, valid=valid, test=test)


def relation_numbers(data: KnowledgeGraph, old: KnowledgeGraph) -> np.ndarray:
    """In `old`, of each relation and then its inverse. They are -1 for a new one."""
    relations = old.relations.rows_of(data.relations.values)
    return np.where(relations[:, None] < 0, -1, 2 * relations[:, None] + [0, 1]).ravel()


def start_from(tables: ModelTables, data: KnowledgeGraph, source: Run) -> None:
    """Adagrad's sums come along, so old rows move slowly and new ones fast."""
    old = stored_knowledge(source)
    entities = old.entities.rows_of(data.entities.values)
    with_inverses = relation_numbers(data, old)
    # What the source never trained is zeros there, and starts anew here.
    entities[np.diff(old.facts.offsets)[entities] == 0] = -1
    trained = np.bincount(old.facts.relations, minlength=old.facts.num_relations) > 0
    with_inverses[~trained[with_inverses]] = -1
    if (entities < 0).all():
        raise UserError(f"init_from: {source.path} has none of these entities. Leave it out.")
    _copy(tables.entities, ENTITY_TABLE, entities, source, source.config.num_emb_part)
    _copy(tables.relations, RELATION_TABLE, with_inverses, source, 1)
    known = np.count_nonzero(entities >= 0)
    log.info("%s of %s entities start from %s.", f"{known:,}", f"{len(entities):,}", source.path)


def _copy(tables: Tables, name: str, old_rows: np.ndarray, source: Run, blocks: int) -> None:
    rows, folder = np.flatnonzero(old_rows >= 0), source.file("model")
    for suffix in ("", f".{SQUARES}"):
        paths = [folder / (block_name(name, block) + suffix) for block in range(blocks)]
        for run in row_runs(len(rows), 4 * tables.spec.width):
            # Opened anew, so that the pages of a map are let go.
            files = [TensorFile(path) for path in paths]
            values = join_blocks(files, files[0].shape[0]).read(old_rows[rows[run]])
            tables.write_rows(name + suffix, rows[run], values[:, tables.columns])
