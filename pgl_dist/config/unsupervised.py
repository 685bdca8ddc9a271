"""Keys of the trainer that learns from edges alone."""

from typing import Literal

from pydantic import model_validator

from pgl_dist.config.keys import key
from pgl_dist.config.sampled import ResolvedSampling, SamplingKeys


class UnsupervisedConfig(SamplingKeys):
    trainer: Literal["unsupervised"] = key("unsupervised", "Tells edges from random pairs.")
    batch_size: int = key(
        1024, "Arcs in a step, over all ranks. An undirected edge is two arcs.", ge=1
    )
    neg_num: int = key(1, "Negative pairs for each arc.", ge=1)
    neg_share: bool = key(False, "Let each group of neg_num arcs share its negatives.")

    @model_validator(mode="after")
    def _check_edge_batches(self) -> "UnsupervisedConfig":
        if self.preprocess:
            raise ValueError(
                "preprocess=true would put a batch's own edges into its inputs, which the "
                "unsupervised trainer must leave out. Set preprocess=false."
            )
        if self.layout == "closure":
            raise ValueError(
                "layout=closure divides training nodes, but the unsupervised trainer's negatives "
                "come from the whole graph. Set layout=replicated or layout=distributed."
            )
        return self


class ResolvedUnsupervised(ResolvedSampling, UnsupervisedConfig):
    """The resolved keys of `trainer=unsupervised`."""
