"""Keys that say how a GNN encodes its features."""

from typing import Literal

from pydantic import field_validator

from pgl_dist.config.keys import Keys, key


class FeatureKeys(Keys):
    scale_features: Literal["auto", "none", "standard", "quantile"] = key(
        "auto",
        "Scale each numeric column, as fitted on the training nodes. `standard` (or true) gives "
        "mean 0 and variance 1. `quantile` gives a normal distribution, which tames long tails. "
        "`auto` is `quantile`, but leaves word counts and vectors alone.",
    )
    encode_categories: bool = key(
        True, "Give the model a 0 or 1 for each category of the feature table's columns of text."
    )
    degree_features: bool = key(False, "Add each node's log degree to its features.")

    @field_validator("scale_features", mode="before")
    @classmethod
    def _scaling_as_a_switch(cls, value: object) -> object:
        return ("standard" if value else "none") if isinstance(value, bool) else value
