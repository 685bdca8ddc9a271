"""Keys of the skip-gram trainer."""

import sys
from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from pgl_dist.config.keys import key
from pgl_dist.config.links import LinkKeys
from pgl_dist.config.run import RunKeys
from pgl_dist.config.sizes import bytes_in, checked_memory

_WALKING = ("deepwalk", "node2vec", "metapath2vec")
# Any other model takes these keys only at their defaults, which a stored config spells out.
_MODELS_OF = {
    "p": ("node2vec",),
    "q": ("node2vec",),
    "order": ("line",),
    "metapaths": ("metapath2vec",),
    "win_size": _WALKING,
    "shared_embedding": _WALKING,
}


class SkipGramConfig(LinkKeys, RunKeys):
    model: Literal["deepwalk", "node2vec", "line", "metapath2vec"] = key(
        "deepwalk", "The kind of walk. `line` trains on single edges."
    )
    trainer: Literal["skipgram"] = key("skipgram", "How to train the model.")
    epoch: int = key(80, "Walks from every node.", ge=0)
    batch_size: int | None = key(
        None,
        "Walks in a step, over all ranks. Default: 64, and up to 64 a rank on a large graph. Fewer "
        "if plain tables would get under 80 synchronous steps.",
        ge=1,
        le=2**20,
    )
    learning_rate: float = key(0.025, "The optimizer's first step size.", gt=0)
    schedule: Literal["linear", "constant"] = key(
        "linear", "`linear` lets the learning rate fall to zero over the run."
    )
    optimizer: Literal["sgd", "adagrad", "adam"] = key(
        "sgd", "Adagrad is row-wise and Adam is lazy: a step touches only its own rows."
    )
    embed_size: int = key(128, "Columns of a vector.", ge=1, le=2**16)
    walk_len: int = key(
        40, "Nodes in a walk. A walk of `line` is half as many separate edges.", ge=2, le=512
    )
    win_size: Annotated[int, Field(ge=1)] | Literal["auto"] = key(
        10,
        "The greatest distance between the nodes of a pair. `auto` is the whole walk if the "
        "vectors are smoothed, and 5 for plain tables.",
    )
    p: float | None = key(
        None, "node2vec weighs a step back by 1 / p. Default: 1.", ge=1e-9, le=1e9
    )
    q: float | None = key(
        None,
        "node2vec weighs a step away from the last node's neighbours by 1 / q. Default: 1.",
        ge=1e-9,
        le=1e9,
    )
    order: Literal["first", "second", "both"] | None = key(
        None,
        "LINE's proximity: `first` draws linked nodes together, and `second` nodes with the same "
        "neighbours. Default: `both`, which gives half of the columns to each.",
    )
    metapaths: list[str] | None = key(
        None,
        "The cycles of types that metapath2vec's walks repeat, such as [paper-author-paper]. "
        "A relation may stand between two types, as in user-click-item-buy-user. Default: there "
        "and back between each two linked types, from both.",
        min_length=1,
    )
    propagate: bool | None = key(
        None,
        "End by smoothing the vectors over the graph. `false` gives the plain tables. Default: "
        "only with `smooth_rounds`, or if directed edges end most walks at once.",
    )
    smooth_rounds: Annotated[int, Field(ge=0, le=1000)] | Literal["auto"] | None = key(
        None,
        "Rounds of averaging over neighbours and whitening. 0 gives the plain tables. `auto`, the "
        "default with `propagate=true`, takes about 9, by how the graph mixes.",
    )
    smooth_hops: int | None = key(
        None,
        "Averages over neighbours in one round. Default: 2, or up to 6 if the graph mixes slowly.",
        ge=1,
        le=1000,
    )
    smooth_detail: float | None = key(
        None,
        "0 favours broad classes, and 1 the fine directions by which cosines rank links. Default: "
        "higher where the graph mixes quickly.",
        ge=0,
        le=1,
    )
    link_score: Literal["fitted", "dot"] = key(
        "fitted",
        "How smoothed vectors score a link: by a form that is `fitted` to the training edges, or "
        "by their `dot` product, as an outside index would.",
    )
    neg_num: int = key(5, "Negatives for each pair.", ge=1, le=1024)
    neg_sample_type: Literal["average", "outdegree", "inbatch"] = key(
        "outdegree",
        "Draw negatives from all nodes alike, by out-degree^0.75, or from the batch's walks.",
    )
    neg_weight: float = key(1.0, "The weight of one negative, where a pair weighs 1.", gt=0)
    neg_pool: int | None = key(
        None,
        "Negatives drawn for a walk and shared by its pairs; their weight is scaled to stand for "
        "`neg_num` a pair. Default: 16 to 128, so that each stands for 64 at most.",
        ge=1,
        le=1024,
    )
    shared_embedding: bool = key(False, "Use one table for nodes and their contexts.")
    init_range: float | None = key(
        None, "Node rows start from U(-init_range, init_range). Default: 0.5 / embed_size.", gt=0
    )
    table_dtype: Literal["float32", "float16"] = key(
        "float32",
        "How the tables are stored. `float16` halves them and the memory of smoothing, and needs "
        "the fused engine. Arithmetic, optimizer state and `embeddings.npy` stay float32.",
    )
    num_emb_part: int | None = key(
        None,
        "Column blocks of each table. Default: 8, or the number of ranks if more; twice that for "
        "LINE's two orders.",
        ge=1,
    )
    sharding: Literal["auto", "rows", "columns", "replicated"] = key(
        "auto",
        "What a rank holds: its own `rows`, which are dealt anew as training goes, its `columns` "
        "of all rows, or a `replicated` copy. `auto` takes the fastest that fits and keeps the "
        "quality.",
        free=True,
    )
    merge_every: int | None = key(
        None,
        "With replicated sharding, the most steps between merges of the copies. They always "
        "merge at each epoch's end. Default: often enough for ten merges a rank over the run, "
        "unless it is smoothed.",
        free=True,
        ge=1,
    )
    memory: str | int | None = key(
        None,
        "The most memory that a rank takes of its own, such as 700MB. Larger tables are kept on "
        "the disk. Default: its share of what the host or the container allows.",
        free=True,
    )
    init_from: str | None = key(
        None,
        "A run folder or a word2vec file whose vectors the nodes of the same ids start from.",
        file=True,
        reads_data=True,
    )
    freeze: bool = key(False, "Keep the rows that came from `init_from` fixed.")
    engine: Literal["auto", "program", "fused"] = key(
        "auto",
        "`program` is the static Paddle program, and `fused` our own kernels for CPUs and GPUs. "
        "`auto` takes `fused`, except on a GPU without CuPy.",
        free=True,
    )
    stock_operators: bool = key(
        False,
        "With `engine=program` on a CPU, use only Paddle's own operators, as a GPU always does. "
        "They take the same step as the fused ones, several times as slowly.",
        free=True,
    )
    deterministic: bool = key(
        False,
        "Take synchronous batches, sharded by columns, so that a seed gives the same bytes at any "
        "thread count, and the same values up to rounding on any ranks.",
        free=True,
    )
    sample_workers: int | None = key(
        None,
        "Threads of each rank that sample ahead of the step. Default: one for every 8 `threads`.",
        free=True,
        ge=1,
        le=4096,
    )

    @property
    def gpu_engine(self) -> str:
        return self.engine

    @property
    def joins_orders(self) -> bool:
        """Whether the two halves of the columns are two models."""
        return self.model == "line" and self.order in (None, "both")

    @property
    def smooths(self) -> bool:
        return bool(self.smooth_rounds) if self.propagate is None else self.propagate

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else bytes_in(self.memory)

    _memory_is_a_size = field_validator("memory", mode="before")(checked_memory)

    @field_validator("order", mode="before")
    @classmethod
    def _order_by_number(cls, value: object) -> object:
        if type(value) is int:
            return {1: "first", 2: "second"}.get(value, value)
        return value

    @field_validator("metapaths", mode="before")
    @classmethod
    def _metapaths_as_text(cls, value: object) -> object:
        """One metapath may stand alone, and each may be a list of types."""
        if isinstance(value, str):
            return [value]
        if not isinstance(value, list):
            return value
        return ["-".join(map(str, path)) if isinstance(path, list) else path for path in value]

    @model_validator(mode="after")
    def _keys_fit_the_model(self) -> "SkipGramConfig":
        for name, models in _MODELS_OF.items():
            default = type(self).model_fields[name].default
            if self.model not in models and getattr(self, name) != default:
                raise ValueError(
                    f"model={self.model} does not use the key '{name}', which belongs to: "
                    f"{', '.join(models)}. Remove it, or change the model."
                )
        if self.model == "line" and self.walk_len % 2:
            raise ValueError("A walk of model=line holds whole edges, so walk_len must be even.")
        if self.joins_orders and (self.embed_size % 2 or (self.num_emb_part or 0) % 2):
            raise ValueError(
                "order=both gives half of the columns to each order, so embed_size and "
                "num_emb_part must be even."
            )
        return self

    @model_validator(mode="after")
    def _keys_apply(self) -> "SkipGramConfig":
        if self.propagate and self.smooth_rounds == 0:
            raise ValueError(
                "propagate=true smooths the vectors, and smooth_rounds=0 does not. Set "
                "smooth_rounds=auto, or propagate=false."
            )
        if self.freeze and self.smooths:
            raise ValueError(
                "freeze=true keeps old rows fixed, and smoothing moves every row. Set "
                "propagate=false, or freeze=false."
            )
        if self.freeze and self.init_from is None and not self.resume:
            raise ValueError("freeze=true keeps old rows fixed, so it needs init_from=.")
        is_unasked = self.propagate is None and self.smooth_rounds is None
        for name in ("smooth_hops", "smooth_detail"):
            if is_unasked and getattr(self, name) is not None:
                raise ValueError(f"{name} applies only to smoothing. Set propagate=true.")
        if self.stock_operators and self.engine != "program":
            raise ValueError("stock_operators applies only with engine=program.")
        if self.merge_every and self.sharding != "replicated":
            raise ValueError("merge_every applies only with sharding=replicated.")
        return self

    @model_validator(mode="after")
    def _blocks_fit(self) -> "SkipGramConfig":
        if (self.num_emb_part or 1) > self.embed_size:
            raise ValueError(
                f"num_emb_part={self.num_emb_part} is more than embed_size={self.embed_size}. "
                "Each block needs a column: lower num_emb_part."
            )
        return self


class ResolvedSkipGram(SkipGramConfig):
    """A job's keys once the defaults that depend on the machine and on other keys are chosen.

    Those that depend on the graph are still None until it is read.
    """

    device: Literal["cpu", "gpu"]
    engine: Literal["program", "fused"]
    threads: int
    batch_size: int
    sample_workers: int
    num_emb_part: int
    init_range: float
    neg_pool: int
    win_size: int = 10

    @property
    def runs_cuda_kernels(self) -> bool:
        return (self.engine, self.device) == ("fused", "gpu")

    @property
    def operators(self) -> Literal["stock", "fused"] | None:
        """Those of the program. The fused engine has none."""
        if self.engine != "program":
            return None
        can_fuse = self.device != "gpu" and sys.platform == "linux"  # it needs libstdc++'s layouts
        return "fused" if can_fuse and not self.stock_operators else "stock"
