"""The data keys, which are all that `load_graph` takes: of the edges, and of the node data."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from pgl_dist.config.keys import Keys, check_keys, key, typed_without_brackets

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
IN_PYTHON = "(given in Python)"  # what a config has in the place of a table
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
            name: file
            if file == IN_PYTHON or (folder / file).exists()
            else str(Path(file).expanduser().absolute())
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


class NodeKeys(Keys):
    nodes: str | None = key(
        None,
        "A file of node ids, one a line, for nodes that may have no edges.",
        file=True,
        reads_data=True,
    )
    label_type: str | None = key(
        None,
        "In a typed graph, the type of the ids in the label, split and feature files. "
        "Default: they are written as type:id.",
    )
    features: str | dict[str, str] | None = key(
        None,
        "A table of a node and its numbers and categories, a folder or pattern of such parts, a "
        "JSON object of feature lists, a .npy or SciPy .npz matrix whose row i is node id i, or "
        "the folder of an embedding run. A typed graph takes one for each type, as in "
        "{user: users.csv, item: items.csv}.",
        file=True,
        reads_data=True,
    )
    feature_columns: list[str | int] | None = key(
        None,
        "The feature columns to use, by name or by number from 1. Default: all but the id, the "
        "split, the label and its copies.",
    )
    missing_features: Literal["blank", "zero"] | None = key(
        None, "The numbers of a node that has no row of features. Default: blank."
    )
    category_columns: list[str] | None = key(
        None,
        "The names of feature columns that hold categories though they look like numbers, such as "
        "postal codes. Columns of text always do.",
    )
    labels: str | None = key(
        None,
        "A table of `node, label` rows, where a node may have several, or a .npy file whose row i "
        "is node id i.",
        file=True,
        reads_data=True,
    )
    label_column: str | int | list[str | int] | None = key(
        None,
        "The label table's column of classes, by name or by number from 1; or the node attribute "
        "that holds them in a GraphML, GML or NetworkX graph. A list names several targets, or "
        "columns that each mark a class. Default: detected in a table.",
    )
    exact_classes: bool | None = key(
        None,
        "Take each label as it is written. Default: `unknown`, `?` and -1 mean no label, 1.0 is "
        "the class 1, and a cell such as a|b lists classes.",
    )
    task: Literal["classification", "regression", "link"] = key(
        "classification", "`regression` reads the labels as numeric targets, in one column or more."
    )
    id_column: str | int | None = key(
        None,
        "The column of node ids in the node, feature, label and split tables, by name or by "
        "number from 1. Default: the one named like an id, or else the first.",
    )
    split: str | list[float] | None = key(
        None,
        "A table of `node, part` rows, where a part is train, valid or test; or the shares of the "
        "labelled nodes that go to each, such as [0.6, 0.2, 0.2].",
        file=True,
        reads_data=True,
    )
    split_seed: int | None = key(
        None, "Draws another split by shares. `seed` does not change the split. Default: 0.", ge=0
    )
    normalize_features: bool | None = key(
        None,
        "Divide each node's numbers by the sum of their absolute values. Default: a GNN does so "
        "if they are word counts.",
    )

    @field_validator("nodes", "features", "labels", mode="before")
    @classmethod
    def _objects_are_for_load_graph(cls, value: object, info: ValidationInfo) -> object:
        by_type = value if isinstance(value, dict) and info.field_name == "features" else {}
        paths = by_type and all(isinstance(file, str) for file in by_type.values())
        if not (paths or isinstance(value, str | int | float | None)):
            raise ValueError(
                "it should be a path. Only train and load_graph take an array, a table or a dict"
            )
        return value

    @field_validator("feature_columns", "category_columns", mode="before")
    @classmethod
    def _column_names(cls, names: object) -> object:
        names = typed_without_brackets(names)
        return [names] if isinstance(names, str) else names

    @field_validator("split", mode="before")
    @classmethod
    def _fractions_typed_without_brackets(cls, split: object) -> object:
        if isinstance(split, str) and re.fullmatch(r"[\d.]+( *, *[\d.]+)+", split):
            return [float(share) for share in split.split(",")]
        return split

    @field_validator("split")
    @classmethod
    def _three_fractions(cls, split: str | list[float] | None) -> str | list[float] | None:
        if isinstance(split, list) and not (
            len(split) == 3 and min(split) >= 0 and split[0] > 0 and sum(split) <= 1 + 1e-6
        ):
            raise ValueError("it needs three fractions that add up to at most 1, the first above 0")
        return split


class DataKeys(NodeKeys, EdgeKeys):
    """Where a graph and its node data come from."""

    @staticmethod
    def among(values: Mapping[str, Any], where: str) -> "DataKeys":
        """The data keys of a whole job's `values`. `where` names those, for messages."""
        own = {name: values[name] for name in DataKeys.model_fields if name in values}
        return check_keys(DataKeys, own, where)
