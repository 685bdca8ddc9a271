"""Keys of the full-graph trainer."""

from typing import Literal

from pydantic import model_validator

from pgl_dist.config.keys import key
from pgl_dist.models.gnn.keys.model import GnnKeys


class FullGraphConfig(GnnKeys):
    trainer: Literal["full_graph"] = key("full_graph", "How to train the model.")
    epoch: int = key(200, "Steps, each over the whole graph.", ge=0)
    preprocess: bool = key(
        False,
        "Exchange the features once, exactly, so that the first layer needs no exchange. Where "
        "its aggregation is a fixed sum, that is taken once too.",
    )
    sampling_rate: float = key(
        1.0, "The share of a rank's boundary nodes that it receives in an epoch.", ge=1e-6, le=1
    )
    pipeline: bool = key(
        False,
        "Use the last epoch's boundary rows and gradients, so that the exchange overlaps the "
        "arithmetic.",
    )
    inductive: bool = key(
        False,
        "Train on the training nodes' subgraph, validate with the validation nodes added, and "
        "test on the whole graph.",
    )

    @model_validator(mode="after")
    def _links_fit(self) -> "FullGraphConfig":
        if self.task == "link" and self.pipeline:
            raise ValueError(
                "pipeline=true uses old rows, which have seen the edges that a step is to predict. "
                "Set pipeline=false."
            )
        if self.task == "link" and self.inductive:
            raise ValueError("inductive=true divides nodes, and task=link edges. Set only one.")
        return self


class ResolvedFullGraph(FullGraphConfig):
    """A job's keys once the defaults that depend on the machine and on other keys are chosen."""

    device: Literal["cpu", "gpu"]
    threads: int
