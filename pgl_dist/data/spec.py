"""The data spec of the edges: what was settled when a dataset was read, as `Graph.spec["edges"]`.

It is JSON, and holds no path. Later files of a run are read by it.

- `places` and `names` give the column of each role, by its number from 1 and by its name in the
  header. `width` counts the columns. A graph of `relations` has these for each of its `files`.
- `kinds` are the two kinds of thing that the header names, and `triples` says that rows are facts.
- `integer_ids` says of each end whether it came as integers. A text file does not say.
- `dialect` has the keys that say how text is written, and `file_names` those of `relations`, if the
  run's config does not.
- `ignores_ratings` stands for rating_column=none.
- The other entries are data keys, with the values that applied.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.edge_columns import ROLE_KEYS
from pgl_dist.data.tabular.table import plain_name

Spec = Mapping[str, Any]

# Keys that hold for a later table as they are.
CELL_KEYS = ("date_order", "exact_ids", "missing_ids", "list_separator")
DIALECT_KEYS = ("separator", "skip_lines", "comment", "encoding", "decimal", "format")


def edge_spec(raw: RawGraph, keys: DataKeys, types: list[str]) -> dict[str, Any]:
    stated = {name: getattr(keys, name) for name in CELL_KEYS if getattr(keys, name) is not None}
    facts = {"node_types": types, "directed": raw.directed, "weighted": raw.weights is not None}
    return raw.spec | stated | facts | {"ignores_ratings": keys.rating_column == "none"}


def with_file_keys(spec: Spec, keys: Mapping[str, Any]) -> dict[str, Any]:
    """A whole `Graph.spec` that has taken in a job's `keys`, for a run whose config lacks them."""
    edges, dialect = dict(spec.get("edges", {})), dialect_keys(keys)
    if dialect.get("format") not in (None, "adjlist", "sif"):  # the others show in a file
        del dialect["format"]
    if dialect:
        edges["dialect"] = dialect
    if keys.get("relations"):
        edges["file_names"] = {name: Path(file).name for name, file in keys["relations"].items()}
    return {**spec, "edges": edges}


def dialect_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a job's `keys` that say how its text files are written."""
    return {name: keys[name] for name in DIALECT_KEYS if keys.get(name) is not None}


def layout_for(spec: Spec, types: Sequence[str | None], relation: str | None) -> Spec:
    """For a graph of several files, the spec of the one that has this relation or these types."""
    for name, layout in spec.get("files", {}).items():
        source, *named, target = name.split("-")
        if [source, target] == list(types) and (not named or relation in (None, *named)):
            return {**layout, **spec}
    return spec


def table_keys(spec: Spec, names: list[str] | None, width: int) -> dict[str, Any]:
    """The keys that read a table with these `names` and this `width` as the dataset was read.

    Columns go by name, in any order. Without a header they go by place, if there are as many.
    """
    keys = {name: spec[name] for name in CELL_KEYS if spec.get(name) is not None}
    own_names = spec.get("names", {})
    if names:
        spelled = list(map(plain_name, names))
        places = {
            role: (names.index(name) if name in names else spelled.index(plain_name(name))) + 1
            for role, name in own_names.items()
            if plain_name(name) in spelled
        }
    else:
        places = spec["places"] if width == spec.get("width") else {}
    ends = [role for role in ("source", "target") if role in places]
    if len(ends) == 1 and width == 2:
        other = "target" if ends == ["source"] else "source"
        places[other] = 3 - places[ends[0]]
    if "source" in places and "target" in places:
        keys["columns"] = [
            places[role] for role in ("source", "target", "weight") if role in places
        ]
    keys |= {key: places[role] for role, key in ROLE_KEYS.items() if role in places}
    if "time" not in places:
        keys.pop("date_order", None)
    if spec.get("ignores_ratings") or not names:
        keys.setdefault("rating_column", "none")
    return keys
