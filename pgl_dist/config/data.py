"""Keys that say where a graph comes from."""

import re

from pydantic import field_validator

from pgl_dist.config.keys import Keys, key


class DataKeys(Keys):
    dataset: str | None = key(None, "A dataset's name, a file or a folder.", path=True)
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
    nodes: str | None = key(
        None, "A file of node ids, one a line, for nodes that may have no edges.", path=True
    )
    features: str | None = key(
        None,
        "A table of a node and its numbers, a JSON object of feature lists, a .npy or SciPy .npz "
        "matrix whose row i is node id i, or the folder of an embedding run.",
        path=True,
    )
    labels: str | None = key(
        None,
        "A table of `node, label` rows, where a node may have several, or a .npy file whose row i "
        "is node id i.",
        path=True,
    )
    split: str | list[float] | None = key(
        None,
        "A table of `node, part` rows, where a part is train, valid or test; or the shares of the "
        "labelled nodes that go to each, such as [0.6, 0.2, 0.2].",
        path=True,
    )
    normalize_features: bool = key(
        False, "Divide each node's features by the sum of their absolute values."
    )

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
