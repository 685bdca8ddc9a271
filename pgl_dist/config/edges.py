"""Keys that say where a graph's edges come from, and how its files are written."""

import io
import os
import re
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from pgl_dist.config.keys import Keys, key, typed_without_brackets

Format = Literal[
    "edgelist",
    "parquet",
    "adjlist",
    "matrix",
    "metis",
    "sif",
    "konect",
    "dimacs",
    "mtx",
    "mat",
    "npz",
    "npy",
    "graphml",
    "gexf",
    "gml",
]
_TYPE = r"[^-:\s]+"
_TYPE_RULE = "The name of a type or a relation holds no -, no : and no space"


class EdgeKeys(Keys):
    # True for a model that tells users from items, whose edge table is typed wherever it can be.
    needs_kinds: ClassVar[bool] = False

    dataset: str | None = key(
        None,
        "A dataset's name, a file, a folder, or a pattern of part files.",
        file=True,
        reads_data=True,
    )
    format: Format | None = key(None, "The edge file's format. Default: by its name and content.")
    directed: bool | None = key(
        None, "Follow edges one way only. Default: no, unless the format says so."
    )
    weighted: bool | None = key(
        None,
        "Use edge weights. Default: yes if a column is named as a weight, or if a file "
        "without a header has exactly three columns and the third is numeric.",
    )
    header: bool | None = key(
        None, "Whether the edge file's first row names its columns. Default: detected."
    )
    columns: list[str | int] | None = key(
        None,
        "The edge table's [source, target] or [source, target, weight], by name or by number "
        "from 1. Default: detected.",
        min_length=2,
        max_length=3,
    )
    relation_column: str | int | None = key(
        None,
        "The edge table's column of relations, such as click or buy, by name or by number from "
        "1; or `none`. Default: one that is named like a relation, or that of a table of triples.",
    )
    time_column: str | int | None = key(
        None,
        "The edge table's column of times, by name or by number from 1. A time is a number or "
        "a date.",
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = key(
        None, "The order of day, month and year in dates such as 01/02/03. Default: detected."
    )
    rating_column: str | int | None = key(
        None,
        "The edge table's column of ratings, by name or by number from 1; or `none`. Default: "
        "one that is named like a rating, or the third of a typed log without a header.",
    )
    min_rating: float | None = key(
        None,
        "A pair that is rated below this is disliked, and is no edge. Default: the middle of the "
        "ratings' scale, such as 3 of 5 stars.",
    )
    dislike_relations: list[str] | None = key(
        None,
        "The relations whose pairs are disliked, and are no edges; or []. Default: those named "
        "like dislike, block or downvote, except in a table of triples.",
    )
    missing_ids: str | None = key(
        None,
        "The cells that stand for no node in the edge table, as in `-1,guest`. Their rows are "
        "dropped. Default: marks such as NULL or NA among ids that have digits.",
        text=True,
        min_length=1,
    )
    exact_ids: bool | None = key(
        None,
        "Keep every id of the edge table as it is typed, so that 765.0 is not 765 and NULL is "
        "a node. Default: no.",
    )
    separator: str | None = key(
        None,
        "What separates the edge file's columns: tab, space, comma, semicolon, pipe, or the "
        "characters themselves. Default: detected.",
        text=True,
        reads_data=True,
        pattern=r'^[^"\r\n]+$',
    )
    list_separator: str | None = key(
        None,
        "What separates the ids in a cell of the edge table that lists several nodes, named as "
        "in `separator`; or `none` if each cell is one id. Default: detected.",
        text=True,
        min_length=1,
    )
    id_attribute: str | None = key(
        None,
        "The node attribute that holds the ids in a GraphML, GEXF or GML file, such as name; or "
        "`id`. Default: the one that the node files use, or else the id (in GML, the label).",
        text=True,
    )
    skip_lines: int | None = key(
        None, "Lines to skip at the top of the edge file. Default: titles are detected.", ge=0
    )
    comment: str | None = key(
        None,
        "The characters that begin a comment line in the text files, or `none`. Default: # and %, "
        "unless the line is a row whose id begins with one.",
        text=True,
        reads_data=True,
        pattern=r"^(none|[!-/:-@\[-`{-~]+)$",
    )
    encoding: str | None = key(
        None, "The encoding of the text files, such as gb18030. Default: detected."
    )
    decimal: Literal["point", "comma"] | None = key(
        None, "The decimal mark of weights and features in text files. Default: detected."
    )
    relations: dict[str, str] | None = key(
        None,
        "An edge file for each pair of node types, such as {paper-author: pa.txt}, or for each "
        "relation between them, such as {user-click-item: a.csv, user-buy-item: b.csv}. Files are "
        "looked for in `dataset`, which is then a folder or null. Ids become type:id.",
        file=True,
        reads_data=True,
    )
    node_types: list[str] | None = key(
        None,
        "The types of the sources and the targets, such as [user, item], which make ids type:id; "
        "or [] for one kind of node. Default: the header's, if its two kinds share an id.",
    )

    @field_validator("columns", "node_types", "dislike_relations", mode="before")
    @classmethod
    def _edge_names(cls, names: object) -> object:
        return typed_without_brackets(names)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name or "utf-8")
        except LookupError:
            raise ValueError("Python knows no text encoding of that name") from None
        return name

    @field_validator("relations")
    @classmethod
    def _relations(cls, files: dict[str, str] | None, info: ValidationInfo) -> object:
        if files is None:
            return None
        if not files or not all(re.fullmatch(f"{_TYPE}(-{_TYPE}){{1,2}}", name) for name in files):
            raise ValueError(f"each name must be type-type or type-relation-type. {_TYPE_RULE}")
        words = [name.split("-") for name in files]
        types = {word for some in words for word in (some[0], some[-1])}
        if both := types.intersection(word for some in words for word in some[1:-1]):
            raise ValueError(f"'{min(both)}' is both a type and a relation. Rename one of them")
        # A file outside the dataset's folder is made absolute, so that a stored config finds it.
        folder = Path(info.data.get("dataset") or os.devnull).expanduser()
        return {
            name: file if (folder / file).exists() else str(Path(file).expanduser().absolute())
            for name, file in files.items()
        }

    @field_validator("node_types")
    @classmethod
    def _two_types(cls, names: list[str] | None, info: ValidationInfo) -> object:
        if names and info.data.get("relations"):
            raise ValueError("relations already names the types. Set only one of the two")
        if names and (len(names) != 2 or not all(re.fullmatch(_TYPE, name) for name in names)):
            raise ValueError(f"it needs two types. {_TYPE_RULE}")
        return names
