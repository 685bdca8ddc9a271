"""Keys of the knowledge graph models."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import field_validator, model_validator

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys, key
from pgl_dist.config.run import RunKeys
from pgl_dist.config.sizes import bytes_in, checked_memory
from pgl_dist.errors import UserError

_DIALECT_KEYS = ("separator", "skip_lines", "comment", "encoding", "decimal")
_WEIGHT_KEYS = ("weighted", "decimal")
# Those that say how to read a table of triples.
TABLE_KEYS = ("columns", "header", "weighted", *_DIALECT_KEYS)
UNUSED_KEYS = sorted(DataKeys.model_fields.keys() - {"dataset", "split", "split_seed", *TABLE_KEYS})


class TripleKeys(DataKeys):
    dataset: str | None = key(
        None,
        "A file of triples, or a folder with train, valid and test files.",
        file=True,
        reads_data=True,
    )
    columns: list[str | int] | None = key(
        None,
        "The table's [head, relation, tail] or [head, relation, tail, weight], by name or by "
        "number from 1. Default: by the header's names, or else in that order.",
        min_length=3,
        max_length=4,
    )
    weighted: bool | None = key(
        None,
        "Use the triples' weights. Default: yes if a column is named as a weight, or if a file "
        "without a header has fractions in a fourth column.",
    )
    split: list[float] | None = key(
        None,
        "The shares of train, valid and test, for the parts that the dataset has no file of. "
        "Default: 5% each, but at most about 10,000 triples.",
    )

    @field_validator("split")
    @classmethod
    def _shares_are_whole(cls, shares: list[float] | None) -> list[float] | None:
        if shares and sum(shares) < 1 - 1e-6:
            raise ValueError("the three shares must add up to 1")
        return shares


def keys_for_file(given: Mapping[str, Any], *, reads_weights: bool = True) -> TripleKeys:
    """For a file that comes after a run's dataset."""
    usable = [name for name in TABLE_KEYS if reads_weights or name not in _WEIGHT_KEYS]
    for name in given:
        if name not in usable:
            raise UserError(
                f"The key '{name}' has no use here. The keys that say how to read triples are: "
                f"{', '.join(usable)}."
            )
    return check_keys(TripleKeys, given, "keys")


class KnowledgeConfig(TripleKeys, RunKeys):
    reads_graph: ClassVar[bool] = False

    model: Literal["complex", "distmult", "transe", "rotate"] = key(
        "complex", "How a head, a relation and a tail are scored."
    )
    trainer: Literal["knowledge"] = key("knowledge", "How to train the model.")
    embed_size: int | None = key(
        None,
        "Floats in a vector, an even number. Default: 512, and down to 128 for millions of "
        "entities.",
        ge=2,
        le=2**14,
        multiple_of=2,
    )
    epoch: int | None = key(  # type: ignore[assignment]
        None, "The most passes over the triples. Default: from 60 for a small graph to 5.", ge=0
    )
    learning_rate: float | None = key(  # type: ignore[assignment]
        None, "Adagrad's first step size, which falls to 0. Default: chosen by short runs.", gt=0
    )
    penalty: float | None = key(
        None, "The weight of the N3 penalty. Default: chosen by short runs.", ge=0
    )
    batch_size: int | None = key(
        None,
        "Queries in a step, over all ranks. Default: up to 512 a rank, by the size of the graph.",
        ge=1,
        le=2**16,
    )
    neg_pool: int = key(512, "The negatives that a rank's queries share in a step.", ge=1, le=2**14)
    patience: int = key(
        3, "Wind training down after this many evaluations in a row with no new best.", ge=1
    )
    eval_every: int | None = key(
        None,
        "Epochs between evaluations on validation triples. Default: an eighth of the run. 0: "
        "never, nor on the test triples at the end.",
        free=True,
        ge=0,
    )
    rules: bool = key(True, "Add counted rules to the score, for the relations that gain by them.")
    engine: Literal["auto", "fused", "program"] = key(
        "auto",
        "`program` is a static Paddle program, and `fused` takes the same step faster. `auto` "
        "takes `fused`, except on a GPU without CuPy.",
        free=True,
    )
    num_emb_part: int | None = key(
        None,
        "The blocks of columns that the entities' table is saved in, at least one a rank. "
        "Default: 8, or the ranks if they are more.",
        ge=1,
    )
    memory: str | int | None = key(
        None,
        "The most memory that a rank takes of its own, such as 700MB. A larger table is kept on "
        "the disk. Default: its share of what the host or the container allows.",
        free=True,
    )
    init_from: str | None = key(
        None,
        "A run of the same model, whose entities and relations those of the same names start from.",
        file=True,
        reads_data=True,
    )

    @property
    def gpu_engine(self) -> str:
        return self.engine

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else bytes_in(self.memory)

    _memory_is_a_size = field_validator("memory", mode="before")(checked_memory)

    @model_validator(mode="after")
    def _has_no_unused_key(self) -> "KnowledgeConfig":
        self.refuse_unused(UNUSED_KEYS, f"model={self.model}")
        if self.eval_every == 0 and self.is_set("patience"):
            raise ValueError(
                "patience counts evaluations, and eval_every=0 turns them off. Remove one of them."
            )
        if self.embed_size and (self.num_emb_part or 1) > self.embed_size:
            raise ValueError("num_emb_part may be at most embed_size.")
        return self


class ResolvedKnowledge(KnowledgeConfig):
    """With every default settled."""

    embed_size: int
    epoch: int
    learning_rate: float
    penalty: float
    batch_size: int
    eval_every: int
    num_emb_part: int
    threads: int
