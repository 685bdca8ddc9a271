"""Keys that give a graph its node data: features, labels and a split."""

import re
from typing import Literal

from pydantic import ValidationInfo, field_validator

from pgl_dist.config.keys import Keys, key, typed_without_brackets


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
                "it should be a path. In Python, give an array, a table, a dict or a run to "
                "load_graph, and its graph to train"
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
