"""Finds the files of a set of triples, and reads each by its format."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.tabular.source import is_content
from pgl_dist.data.triples.columns import Layout
from pgl_dist.data.triples.named import NamedTriples
from pgl_dist.data.triples.openke import OpenKeReader, is_openke
from pgl_dist.data.triples.rdf import is_rdf, read_rdf
from pgl_dist.data.triples.tables import read_triple_table
from pgl_dist.errors import UserError

_PART_WORDS = {"train": "train(ing)?", "valid": "valid(ation)?|val|dev", "test": "test(ing)?"}
_TABLE_KEYS = ("columns", "header", "weighted", "separator", "skip_lines", "comment", "decimal")
_NO_TRIPLES = re.compile(r"neg|label|cand|\.(py|sh|json|pk?l|pickle|pt|np[yz]|log|ya?ml)$", re.I)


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
    others = {part: read_triples(file, keys, train.layout) for part, file in files.items()}
    return {"train": train, **others}


def read_triples(source: Any, keys: DataKeys, layout: Layout | None) -> NamedTriples:
    """From a file, a table or a list. `layout` is the dataset's, or None for the dataset itself."""
    if not isinstance(source, str | os.PathLike):
        return read_triple_table(source, "the triples", keys, layout)
    path = Path(source).expanduser()
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give a table of `head, relation, tail` rows.")
    if is_rdf(path):
        if stated := [name for name in _TABLE_KEYS if getattr(keys, name) is not None]:
            raise UserError(f"{path} is N-Triples, so the key '{stated[0]}' has no use. Remove it.")
        return read_rdf(path, keys.encoding)
    if is_openke(path):
        return OpenKeReader(keys).read(path)
    return read_triple_table(path, str(path), keys, layout)


def _part_files(folder: Path) -> dict[str, Path]:
    files = sorted(path for path in folder.iterdir() if path.is_file() and is_content(path.name))
    parts = {}
    for part, word in _PART_WORDS.items():
        exact = [path for path in files if re.fullmatch(word, path.name.partition(".")[0], re.I)]
        within = re.compile(rf"(?<![a-z])({word})(?![a-z])", re.I)
        found = exact or [path for path in files if within.search(path.name)]
        found = [path for path in found if not _NO_TRIPLES.search(path.name)]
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
