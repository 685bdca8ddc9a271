"""Keys that describe a GNN, whichever trainer it has."""

from typing import Any, Literal

from pydantic import model_validator

from pgl_dist.config.keys import key
from pgl_dist.config.run import RunKeys

# The keys that only one model has.
_OWNERS = {
    "heads": "gat",
    "attention_dropout": "gat",
    "aggregator": "sage",
    "skip_connection": "gcn",
}


class GnnKeys(RunKeys):
    model: Literal["gcn", "sage", "gat"] = key("sage", "GCN, GraphSAGE or GAT.")
    hidden_size: int = key(64, "Columns of a hidden layer, over all of its heads.", ge=1, le=2**16)
    num_layers: int = key(2, "All layers, with the output layer and the plain ones.", ge=1, le=256)
    num_linear: int = key(0, "How many of the last layers are plain, and use no edges.", ge=0)
    dropout: float = key(0.5, "The share of values dropped between layers.", ge=0, le=0.999)
    input_dropout: float = key(0.0, "Dropout on the features, as a multiple of `dropout`.", ge=0)
    attention_dropout: float = key(
        0.0, "GAT: dropout on the attention, as a multiple of `dropout`.", ge=0
    )
    weight_decay: float = key(0.0, "The L2 penalty that Adam adds to every gradient.", ge=0)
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
        return self.model != "gat" and self.aggregator != "pool"

    @property
    def embedding_layer(self) -> int:
        """The layer whose output is stored as the nodes' embeddings."""
        return max(self.num_layers - 2, 0)

    def model_defaults(self) -> dict[str, Any]:
        """The values of the keys whose defaults depend on the model."""
        if self.model == "gat":
            return {"heads": self.heads or 1}
        return {"aggregator": self.aggregator or "mean"} if self.model == "sage" else {}

    @model_validator(mode="after")
    def _model_fits(self) -> "GnnKeys":
        for name, owner in _OWNERS.items():
            if getattr(self, name) and self.model != owner:
                unset = {None: "null", False: "false"}[type(self).model_fields[name].default]
                raise ValueError(
                    f"{name} belongs to model={owner}, and this is model={self.model}. Remove it, "
                    f"or set {name}={0 if name == 'attention_dropout' else unset}."
                )
        if self.graph_layers < 1:
            raise ValueError(
                f"num_linear={self.num_linear} leaves none of num_layers={self.num_layers} to use "
                "the graph. Lower num_linear, or raise num_layers."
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
