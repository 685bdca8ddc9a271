"""Keys of the skip-gram trainer."""

from typing import Literal

from pydantic import model_validator

from pgl_dist.config.keys import key
from pgl_dist.config.run import RunKeys


class SkipGramConfig(RunKeys):
    model: Literal["deepwalk"] = key("deepwalk", "The kind of walk.")
    trainer: Literal["skipgram"] = key("skipgram", "How to train the model.")
    epoch: int = key(80, "Walks from every node.", ge=0)
    batch_size: int = key(64, "Walks in a step, over all ranks.", ge=1, le=2**20)
    learning_rate: float = key(0.025, "The optimizer's first step size.", gt=0)
    schedule: Literal["linear", "constant"] = key(
        "linear", "`linear` lets the learning rate fall to zero over the run."
    )
    optimizer: Literal["sgd", "adagrad", "adam"] = key(
        "sgd", "Adagrad is row-wise and Adam is lazy: a step touches only its own rows."
    )
    embed_size: int = key(128, "Columns of a vector.", ge=1, le=2**16)
    walk_len: int = key(40, "Nodes in a walk.", ge=2, le=512)
    win_size: int = key(10, "The greatest distance between the nodes of a pair.", ge=1)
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
    num_emb_part: int | None = key(
        None, "Column blocks of each table. Default: 8, or the number of ranks if more.", ge=1
    )
    sharding: Literal["columns", "replicated"] = key(
        "columns",
        "`columns` splits the tables over the ranks, which saves memory. `replicated` gives each "
        "rank a whole copy and its own walks, which saves time.",
    )
    merge_every: int | None = key(
        None,
        "With replicated sharding, the most steps between merges of the copies. They also merge "
        "at each logged step and epoch's end. Default: 32,768 walks' worth.",
        ge=1,
    )
    init_from: str | None = key(
        None,
        "A run folder or a word2vec file whose vectors the nodes of the same ids start from.",
        path=True,
    )
    freeze: bool = key(False, "Keep the rows that came from `init_from` fixed.")
    engine: Literal["auto", "program", "fused"] = key(
        "auto",
        "`program` is the static Paddle program, and `fused` the C++ kernel for CPUs. `auto` "
        "takes `program` on a GPU and `fused` on a CPU.",
        free=True,
    )
    deterministic: bool = key(
        False,
        "Make one fused rank take synchronous batches, as all other jobs do, so that a seed "
        "gives the same bytes at any thread count.",
        free=True,
    )
    sample_workers: int | None = key(
        None,
        "Threads of each rank that sample ahead of the step. Default: one for every 8 `threads`.",
        free=True,
        ge=1,
        le=4096,
    )

    @model_validator(mode="after")
    def _keys_apply(self) -> "SkipGramConfig":
        if self.freeze and self.init_from is None:
            raise ValueError("freeze=true keeps old rows fixed, so it needs init_from=.")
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
