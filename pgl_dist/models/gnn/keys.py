"""The keys of a GNN: those of any trainer, then those of sampled and of full-graph training."""

import json
from typing import Any, Literal

from pydantic import field_validator, model_validator

from pgl_dist.config.keys import Keys, key
from pgl_dist.config.links import LinkKeys
from pgl_dist.config.partition import PartitionKeys
from pgl_dist.config.run import RunKeys
from pgl_dist.config.sizes import rows_in
from pgl_dist.config.user_models import names_user_model
from pgl_dist.models.gnn import FAMILY

Aggregation = Literal["sum", "mean", "mean_with_self", "symmetric"]
Metric = Literal[
    "auto", "accuracy", "micro_f1", "macro_f1", "auc", "average_precision", "r2", "rmse", "mrr"
]

# The keys that only one model has.
_OWNERS = {
    "heads": "gat",
    "attention_dropout": "gat",
    "aggregator": "sage",
    "skip_connection": "gcn",
}

_INNER_FAN_OUT, _OUTPUT_FAN_OUT = 10, 25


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


class LearnerKeys(RunKeys):
    """Of any network that the GNN family trains, on a graph or on related tables."""

    metric: Metric = key(
        "auto",
        "The score that chooses the best model. `auto` is `auc` for two classes and for links, "
        "`macro_f1` if a class is rare, `accuracy` for other classes, `micro_f1` for several "
        "labels, and `r2` for numbers.",
    )
    class_weight: Literal["balanced"] | None = key(
        None, "`balanced` gives each class the same total weight in the loss. Default: each node."
    )
    patience: int | None = key(
        None,
        "Stop after this many evaluations without a better validation score. `eval_every` then "
        "defaults to 1. Default: take all epochs.",
        ge=1,
    )
    hidden_size: int = key(64, "Columns of a hidden layer, over all of its heads.", ge=1, le=2**16)
    dropout: float = key(0.5, "The share of values dropped between layers.", ge=0, le=0.999)
    weight_decay: float = key(0.0, "The L2 penalty that Adam adds to every gradient.", ge=0)

    @property
    def built_in(self) -> bool:
        return not names_user_model(self.model)

    @property
    def predicts_numbers(self) -> bool:
        return self.task == "regression"

    @field_validator("metric", mode="before")
    @classmethod
    def _unset_metric(cls, name: object) -> object:
        return "auto" if name is None else name

    @model_validator(mode="after")
    def _patience_fits(self) -> "LearnerKeys":
        if self.patience and self.eval_every == 0:
            raise ValueError(
                "patience counts evaluations, and eval_every=0 turns them off. Set patience=null, "
                "or remove eval_every=0 if the job resumes a run that has a patience."
            )
        return self


class GnnKeys(FeatureKeys, LinkKeys, LearnerKeys, PartitionKeys):
    model: str = key("sage", "`gcn`, `sage`, `gat`, or your own model as MODULE:CLASS.")
    task: Literal["classification", "regression", "link"] = key(
        "classification",
        "Predict nodes' classes, their numeric targets, or their links.",
    )
    valid_holdout: float = key(
        0.05,
        "With task=link: the share of the training edges, and at most 20,000, that is held out to "
        "choose the best model.",
        ge=0,
        lt=1,
    )
    neg_num: int = key(1, "Negative pairs for each arc, where a model learns from edges.", ge=1)
    num_layers: int = key(2, "All layers, with the output layer and the plain ones.", ge=1, le=256)
    num_linear: int = key(0, "How many of the last layers are plain, and use no edges.", ge=0)
    input_dropout: float = key(0.0, "Dropout on the features, as a multiple of `dropout`.", ge=0)
    attention_dropout: float = key(
        0.0, "GAT: dropout on the attention, as a multiple of `dropout`.", ge=0
    )
    heads: int | None = key(
        None,
        "GAT: attention heads. They share `hidden_size`, and the output layer takes their mean. "
        "Default: 1.",
        ge=1,
        le=1024,
    )
    aggregator: Literal["mean", "gcn", "pool"] | None = key(
        None, "GraphSAGE: how a node's neighbours are combined. Default: `mean`."
    )
    skip_connection: bool = key(
        False, "GCN: give the output layer the last hidden values both before and after their ReLU."
    )
    residual: bool = key(
        False,
        "Give every graph layer separate weights for a node's own row, and add the input of each "
        "hidden layer after the first to its output.",
    )
    edge_sets: list[str] | None = key(
        None,
        "The edge sets that get weights of their own in each layer, named as user-buy-item, "
        "paper-author or buy; or []. Default: the 16 largest, if the graph has several relations.",
        max_length=1024,
    )
    weight_unit: float | Literal["auto"] = key(
        "auto",
        "The edge weight that counts as one edge, which is what the loop that GCN and GAT add "
        "weighs. `auto` takes the geometric mean of the weights.",
    )
    norm: Literal["none", "layer", "batch"] = key(
        "none", "Normalisation of the hidden layers. `batch` takes its statistics over all ranks."
    )
    preprocess: bool = key(
        False, "Aggregate the features once, exactly, so that the first layer needs no neighbours."
    )
    init_from: str | None = key(
        None,
        "A finished GNN run of the same shape, whose weights start this one.",
        file=True,
        reads_data=True,
    )

    @property
    def graph_layers(self) -> int:
        """The layers that aggregate, and so need a block."""
        return self.num_layers - self.num_linear

    @property
    def sums_neighbors(self) -> bool:
        """Whether a layer aggregates by a fixed sum, which can be taken before training."""
        return self.model in ("gcn", "sage") and self.aggregator != "pool"

    @property
    def sums_inputs_ahead(self) -> bool:
        """Whether the first layer needs no more of its block than one fixed sum."""
        return self.sums_neighbors and (self.preprocess or not self.edge_sets)

    @property
    def can_weigh_relations(self) -> bool:
        """A preprocessed first layer has no arcs to tell apart."""
        return self.built_in and self.graph_layers > self.preprocess

    @property
    def aggregation(self) -> Aggregation:
        """The sum that a model takes if it `sums_neighbors`."""
        if self.model == "gcn":
            return "symmetric"
        return "mean_with_self" if self.aggregator == "gcn" else "mean"

    @property
    def unit(self) -> float:
        """`weight_unit` as a number. A job replaces `auto` before it builds its model."""
        return 1.0 if self.weight_unit == "auto" else self.weight_unit

    @property
    def learns_from_edges(self) -> bool:
        """Whether the model's outputs are embeddings, whose dot product scores a pair."""
        return self.trainer == "unsupervised" or self.task == "link"

    @property
    def predicts_numbers(self) -> bool:
        return self.task == "regression" and not self.learns_from_edges

    @property
    def embedding_layer(self) -> int:
        """The layer whose output is stored as the nodes' embeddings."""
        return max(self.num_layers - (1 if self.learns_from_edges else 2), 0)

    def dependent_defaults(self) -> dict[str, Any]:
        """The values of the keys whose defaults depend on other keys."""
        return {
            "heads": self.heads or (1 if self.model == "gat" else None),
            "aggregator": self.aggregator or ("mean" if self.model == "sage" else None),
            "eval_every": (self.eval_every or 1) if self.patience else self.eval_every,
        }

    @field_validator("model")
    @classmethod
    def _known_model(cls, name: str) -> str:
        if name not in FAMILY.models and not names_user_model(name):
            raise ValueError("it should be 'gcn', 'sage', 'gat' or MODULE:CLASS")
        return name

    @field_validator("weight_unit")
    @classmethod
    def _positive_unit(cls, unit: float | str) -> float | str:
        if isinstance(unit, float) and not 1e-45 <= unit <= 3.5e38:
            raise ValueError("it should be a positive number that a float32 holds, or auto")
        return unit

    @model_validator(mode="after")
    def _task_fits(self) -> "GnnKeys":
        if self.class_weight and self.task != "classification":
            raise ValueError(f"task={self.task} has no classes to weigh. Remove class_weight.")
        for name in (*LinkKeys.model_fields, "valid_holdout", "neg_num"):
            used = self.learns_from_edges if name == "neg_num" else self.task == "link"
            if not used and self.is_set(name):
                raise ValueError(f"On a GNN, {name} belongs to task=link. Set that, or remove it.")
        if self.preprocess and self.learns_from_edges:
            raise ValueError(
                "preprocess=true would put the edges that a step is to predict into its inputs. "
                "Set preprocess=false."
            )
        return self

    @model_validator(mode="after")
    def _model_fits(self) -> "GnnKeys":
        for name, owner in _OWNERS.items():
            if getattr(self, name) and self.built_in and self.model != owner:
                unset = json.dumps(type(self).model_fields[name].default)
                raise ValueError(
                    f"{name} belongs to model={owner}, and this is model={self.model}. Remove it, "
                    f"or set {name}={unset}."
                )
        if self.graph_layers < 1:
            raise ValueError(
                f"num_linear={self.num_linear} leaves none of num_layers={self.num_layers} to use "
                "the graph. Lower num_linear, or raise num_layers."
            )
        if self.edge_sets and not self.can_weigh_relations:
            raise ValueError(
                "edge_sets needs a built-in model, with a graph layer that is not preprocessed. "
                "Set edge_sets=[]."
            )
        if self.num_layers == 1 and (self.skip_connection or self.norm != "none"):
            raise ValueError(
                "norm and skip_connection act on hidden layers, and num_layers=1 has none. Set "
                "norm=none and skip_connection=false, or raise num_layers."
            )
        if self.num_layers > 1 and self.hidden_size % (self.heads or 1):
            raise ValueError(
                f"heads={self.heads} cannot share hidden_size={self.hidden_size} equally. "
                "Make hidden_size a multiple of heads."
            )
        for name in ("input_dropout", "attention_dropout"):
            if getattr(self, name) * self.dropout > 0.999:
                raise ValueError(f"{name} times dropout would drop every value. Lower one of them.")
        return self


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
