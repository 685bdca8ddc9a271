"""N-Triples. An IRI is a name without its angle brackets, and a literal is no entity."""

import io
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import numpy as np

from pgl_dist.data.damage import reading
from pgl_dist.data.notes import counted, note
from pgl_dist.data.raw import as_ids, coded
from pgl_dist.data.tabular.source import first_bytes, inner_suffix, text_blocks
from pgl_dist.data.triples.named import NamedTriples
from pgl_dist.errors import UserError

# Other forms of RDF are among these, so that they are refused and never read as a table.
_SUFFIXES = (".nt", ".ntriples", ".ttl", ".n3", ".nq", ".rdf", ".owl")
_STATEMENT = re.compile(rb"(\s*#[^\n]*\n)*\s*(<\w+:[^>]*>|_:\S+)\s+<\w+:[^>]*>\s[^\n]*\.\r?\n")


def is_rdf(path: Path) -> bool:
    return inner_suffix(path) in _SUFFIXES or bool(_STATEMENT.match(first_bytes(path)))


def read_rdf(path: Path, encoding: str | None) -> NamedTriples:
    from pyoxigraph import BlankNode, NamedNode, RdfFormat, parse

    entities: dict[str, int] = {}
    relations: dict[str, int] = {}
    codes, literals = array("i"), 0

    def code_of(term: NamedNode | BlankNode) -> int:
        name = term.value if isinstance(term, NamedNode) else str(term)
        return entities.setdefault(name, len(entities))

    with reading(path, "N-Triples", SyntaxError):
        text = cast("IO[bytes]", _Blocks(text_blocks(path, encoding)))
        for statement in parse(text, RdfFormat.N_TRIPLES, lenient=True):
            head, tail = statement.subject, statement.object
            if isinstance(head, NamedNode | BlankNode) and isinstance(tail, NamedNode | BlankNode):
                relation = relations.setdefault(statement.predicate.value, len(relations))
                codes.extend((code_of(head), relation, code_of(tail)))
            else:
                literals += 1
    if not codes:
        raise UserError(f"{path}: no statement joins two entities, so there are no triples.")
    if literals:
        note(f"{path}: left out {counted(literals, 'statement')} whose object is a literal.")
    heads, kinds, tails = np.frombuffer(codes, np.int32).reshape(-1, 3).T
    names = as_ids(entities, str(path))
    columns = coded(heads, names), coded(kinds, as_ids(relations, str(path))), coded(tails, names)
    return NamedTriples(str(path), *columns, layout={"rdf": True})


class _Blocks(io.RawIOBase):
    """Blocks of bytes as a file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._block = io.BytesIO()

    def read(self, size: int = -1, /) -> bytes:
        if not (some := self._block.read(size)):
            self._block = io.BytesIO(next(self._blocks, b""))
            some = self._block.read(size)
        return some
