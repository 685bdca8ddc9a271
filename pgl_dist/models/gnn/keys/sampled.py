"""Keys of the trainer that samples neighbourhoods."""

from typing import Literal

from pydantic import field_validator, model_validator

from pgl_dist.config.keys import key
from pgl_dist.config.sizes import rows_in
from pgl_dist.models.gnn.keys.model import GnnKeys

_INNER_FAN_OUT, _OUTPUT_FAN_OUT = 10, 25


class SampledConfig(GnnKeys):
    trainer: Literal["sampled", "unsupervised"] = key(
        "sampled",
        "Both train on sampled neighbourhoods. `unsupervised` learns from the edges, whatever "
        "`task` scores it on.",
    )
    batch_size: int = key(
        1000,
        "Training nodes in a step, over all ranks, or arcs where a model learns from edges. An "
        "undirected edge is two arcs.",
        ge=1,
    )
    neg_share: bool = key(
        False, "With trainer=unsupervised: let each group of neg_num arcs share its negatives."
    )
    fan_out: list[int] | None = key(
        None,
        "The in-neighbours drawn for each node, as a list with a number for each graph layer, "
        "input layer first. -1 takes all. Default: 25 for the last layer and 10 for the others.",
    )
    layout: Literal["replicated", "closure", "distributed"] = key(
        "replicated",
        "`replicated`: ranks share the graph and split each batch. `closure`: a rank trains on "
        "one greedy part, and reads only its k-hop closure. `distributed`: a rank holds one part, "
        "and asks the others for the rest.",
    )
    sample_workers: int | None = key(
        None,
        "Each rank's sampler threads, or its processes with remote_sample. Default: one for "
        "every 2 threads, or for every thread with layout=distributed.",
        free=True,
        ge=1,
        le=256,
    )
    remote_sample: bool = key(False, "Sample in separate processes.", free=True)
    cache: str | int | float | None = key(
        None,
        "Each rank's cache of input rows: `auto`, a size such as 512MB, or a share of the rows "
        "such as 20%. Default: no cache.",
        free=True,
    )
    cache_policy: Literal["degree", "presample"] | None = key(
        None,
        "What the cache holds: the rows of highest out-degree (`degree`, the default), or those "
        "that a short sampling pass reads most (`presample`).",
        free=True,
    )
    graph_device: Literal["cpu", "gpu", "uva"] = key(
        "cpu",
        "Where the graph is: on the host, on the GPU, or in pinned memory that the GPU reads. "
        "The last two sample on the GPU, whose draws differ from the host's.",
        free=True,
    )
    data_device: Literal["cpu", "gpu", "uva"] = key(
        "cpu",
        "Where the features are: on the host, on the GPU, or in pinned memory that the GPU reads.",
        free=True,
    )

    @property
    def sampled_fan_out(self) -> list[int]:
        """The fan-out of each hop that is sampled. `preprocess` does not sample the first."""
        hops = self.graph_layers - self.preprocess
        fan_out = self.fan_out or [_INNER_FAN_OUT] * hops + [_OUTPUT_FAN_OUT]
        return fan_out[len(fan_out) - hops :]

    @field_validator("fan_out")
    @classmethod
    def _check_fan_out(cls, value: list[int] | None) -> list[int] | None:
        if any(count == 0 or not -1 <= count < 2**31 for count in value or ()):
            raise ValueError("each number should be at least 1 and below 2^31, or -1 for all")
        return value

    @field_validator("cache")
    @classmethod
    def _check_cache(cls, value: str | float | None) -> str | float | None:
        if value is not None and value != "auto":
            rows_in(value, 1, 1)
        return value

    @model_validator(mode="after")
    def _check_layers(self) -> "SampledConfig":
        layers = self.graph_layers
        if self.fan_out is not None and len(self.fan_out) not in (layers, layers - self.preprocess):
            raise ValueError(
                f"fan_out={self.fan_out} has {len(self.fan_out)} number(s), but the model has "
                f"{layers} graph layer(s). Give one for each, or change num_layers."
            )
        if self.neg_share and (self.trainer != "unsupervised" or self.task == "link"):
            raise ValueError(
                "neg_share belongs to trainer=unsupervised without task=link. Set neg_share=false."
            )
        if self.preprocess and not self.sums_neighbors:
            raise ValueError(
                "preprocess=true sums the first layer's neighbours once, but GAT, the pool "
                "aggregator and your own model combine them in their own ways. "
                "Set preprocess=false."
            )
        return self

    @model_validator(mode="after")
    def _check_places(self) -> "SampledConfig":
        if self.cache is None and self.cache_policy:
            raise ValueError("cache_policy needs a cache. Set cache=auto, or a size.")
        if self.cache is not None and self.data_device != "cpu":
            raise ValueError(
                f"data_device={self.data_device} lets the GPU read every row, so a cache has no "
                "use. Set cache=null or data_device=cpu."
            )
        if self.remote_sample and self.graph_device != "cpu":
            raise ValueError("remote_sample=true samples on the host. Set graph_device=cpu.")
        placed = self.remote_sample or (self.graph_device, self.data_device) != ("cpu", "cpu")
        if self.layout == "distributed" and placed:
            raise ValueError(
                "With layout=distributed, the ranks sample and read for each other, on their "
                "hosts. Set remote_sample=false, graph_device=cpu and data_device=cpu."
            )
        if self.layout == "closure" and self.learns_from_edges:
            raise ValueError(
                "layout=closure divides training nodes, but this job's edges and negatives come "
                "from the whole graph. Set layout=replicated or layout=distributed."
            )
        given = (["partition_method"] if self.partition_method else []) + self.metis_keys
        advice = f"Remove {' and '.join(given)}, or set layout=distributed."
        if self.layout == "replicated" and given:
            raise ValueError(f"layout=replicated does not partition the graph. {advice}")
        if self.layout == "closure" and given and self.partition_method != "greedy":
            raise ValueError(f"layout=closure uses the greedy partitioner. {advice}")
        return self


class ResolvedSampled(SampledConfig):
    """A job's keys once the defaults that depend on the machine and on other keys are chosen."""

    device: Literal["cpu", "gpu"]
    threads: int
    fan_out: list[int]
    sample_workers: int
