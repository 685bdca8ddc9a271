"""Finds the files of a set of triples, and reads each by its format."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.tabular.source import is_content
from pgl_dist.data.tabular.table import plain_name
from pgl_dist.data.triples.named import Earlier, NamedTriples
from pgl_dist.data.triples.openke import OpenKeReader, is_openke
from pgl_dist.data.triples.rdf import is_rdf, read_rdf
from pgl_dist.data.triples.tables import TEXT_KEYS, read_triple_table, refuse_keys
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import held_values
from pgl_dist.graph.ids import NodeIds

_PART_WORDS = {"train": "train(ing)?", "valid": "valid(ation)?|val|dev", "test": "test(ing)?"}
_NO_TRIPLES = re.compile(
    r"\b(neg(ative)?s?|labels?|cand(idate)?s?)\b| (py|sh|json|pk?l|pickle|pt|np[yz]|log|ya?ml)$"
)


def read_parts(source: Any, keys: DataKeys) -> dict[str, NamedTriples]:
    """By "train", and by "valid" and "test" if a folder has those. They are read as "train" is."""
    if isinstance(source, Mapping) and "train" in source:
        if unknown := source.keys() - _PART_WORDS.keys():
            raise UserError(f"dataset has the part {min(unknown)!r}. Give train, valid and test.")
        files = dict(source)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        files = _part_files(path) if path.is_dir() else {"train": path}
        if files["train"].is_file() and is_openke(files["train"]):
            reader = OpenKeReader(keys)
            return {part: reader.read(file) for part, file in files.items()}
    else:
        files = {"train": source}
    train = read_triples(files.pop("train"), keys, None)
    entities, relations = (NodeIds(held_values(one)) for one in (train.heads, train.relations))
    earlier = Earlier(train.layout, entities, relations)
    others = {part: read_triples(file, keys, earlier) for part, file in files.items()}
    return {"train": train, **others}


def read_triples(source: Any, keys: DataKeys, earlier: Earlier | None) -> NamedTriples:
    """From a file, a table or a list. `earlier` is None for the dataset itself."""
    if not isinstance(source, str | os.PathLike):
        return read_triple_table(source, "the triples", keys, earlier)
    path = Path(source).expanduser()
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give a table of `head, relation, tail` rows.")
    if is_rdf(path):
        unused = [name for name in ("columns", *TEXT_KEYS) if name != "encoding"]
        unused += ["weighted"] if keys.weighted else []
        refuse_keys(keys, unused, f"{path} is N-Triples")
        return read_rdf(path, keys.encoding)
    if is_openke(path):
        return OpenKeReader(keys).read(path)
    return read_triple_table(path, str(path), keys, earlier)


def _part_files(folder: Path) -> dict[str, Path]:
    files = sorted(path for path in folder.iterdir() if path.is_file() and is_content(path.name))
    parts = {}
    for part, word in _PART_WORDS.items():
        found = _named_like(word, files)
        if len(found) > 1:
            raise UserError(
                f"{folder}: {' and '.join(path.name for path in found[:3])} could each be the "
                f"{part} file. Move all but one out of the folder."
            )
        if found:
            parts[part] = found[0]
    if not parts and len(files) == 1:
        return {"train": files[0]}
    if "train" not in parts or len(set(parts.values())) < len(parts):
        shown = ", ".join(path.name for path in files[:8]) or "no files"
        raise UserError(
            f"{folder} holds {shown}. A folder of triples needs a file that is named train, such "
            "as train.tsv, and may have valid and test. Or give one file, which is then split."
        )
    return parts


def _named_like(word: str, files: list[Path]) -> list[Path]:
    """The closest matches: test.txt before test2id.txt, and that before test2id_all.txt."""
    tables = [path for path in files if not _NO_TRIPLES.search(plain_name(path.name))]
    stems = [path.name.partition(".")[0].lower() for path in tables]
    for pattern in (word, f"({word})2id"):
        found = [p for p, stem in zip(tables, stems, strict=True) if re.fullmatch(pattern, stem)]
        if found:
            return found
    within = re.compile(rf"(?<![a-z])({word})(set|data)?\b")
    return [path for path in tables if within.search(plain_name(path.name))]
