"""Keys of the recommender."""

from typing import ClassVar, Literal

from pydantic import model_validator

from pgl_dist.config.data import NodeKeys
from pgl_dist.config.keys import key
from pgl_dist.config.links import LinkKeys
from pgl_dist.config.run import RunKeys

# Features serve only to place new items, and the filter takes no gradient steps.
FEATURE_KEYS = (
    "features",
    "feature_columns",
    "category_columns",
    "missing_features",
    "id_column",
    "label_type",
)
_NODE_KEYS = {"nodes", "date_order", *FEATURE_KEYS}
UNUSED_KEYS = ("learning_rate", *sorted(NodeKeys.model_fields.keys() - _NODE_KEYS))


class RecommenderConfig(LinkKeys, RunKeys):
    needs_kinds: ClassVar[bool] = True

    model: Literal["recommend"] = key("recommend", "A spectral filter on each user's history.")
    trainer: Literal["recommender"] = key("recommender", "How to train the model.")
    epoch: int = key(
        6,
        "The most scalings by degree to try on edges held out of the training data. 0: use "
        "untuned constants.",
        ge=0,
        le=6,
    )
    patience: int = key(
        2, "Stop once this many scalings in a row have raised the held-out NDCG by under 1%.", ge=1
    )
    embed_size: int = key(256, "Singular vectors, and the columns of a vector.", ge=1, le=2**12)
    device: Literal["cpu"] = key("cpu", "It runs on the CPU.", free=True)

    @model_validator(mode="after")
    def _has_no_unused_key(self) -> "RecommenderConfig":
        self.refuse_unused(UNUSED_KEYS, "model=recommend")
        return self
