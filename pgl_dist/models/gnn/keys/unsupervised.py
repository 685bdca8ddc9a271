"""Keys of the trainer that learns from edges alone."""

from typing import Literal

from pydantic import model_validator

from pgl_dist.config.keys import key
from pgl_dist.models.gnn.keys.sampled import ResolvedSampling, SamplingKeys


class UnsupervisedConfig(SamplingKeys):
    trainer: Literal["unsupervised"] = key("unsupervised", "Tells edges from random pairs.")
    batch_size: int = key(
        1024, "Arcs in a step, over all ranks. An undirected edge is two arcs.", ge=1
    )
    neg_share: bool = key(False, "Let each group of neg_num arcs share its negatives.")

    @model_validator(mode="after")
    def _check_negatives(self) -> "UnsupervisedConfig":
        if self.neg_share and self.task == "link":
            raise ValueError("task=link draws each arc's own negatives. Set neg_share=false.")
        return self


class ResolvedUnsupervised(ResolvedSampling, UnsupervisedConfig):
    """The resolved keys of `trainer=unsupervised`."""
