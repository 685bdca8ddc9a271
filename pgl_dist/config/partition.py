"""Keys that say how a graph is cut into parts."""

from typing import Literal

from pydantic import model_validator

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import key


class PartitionKeys(DataKeys):
    partition_method: Literal["metis", "random", "greedy"] | None = key(
        None,
        "How nodes are given to parts. Default: as in the partition folder, or else `metis`.",
    )
    partition_objective: Literal["volume", "cut"] | None = key(
        None,
        "What METIS makes small: the boundary nodes that parts exchange (`volume`, the default) "
        "or the edges between parts (`cut`).",
    )
    partition_balance: Literal["nodes", "edges"] | None = key(
        None,
        "With `edges`, METIS evens out the parts' edges as well as their nodes and training nodes, "
        "which lengthens the boundaries. Default: as in the partition folder, or else `edges` with "
        "layout=distributed and `nodes` elsewhere.",
    )

    @property
    def metis_keys(self) -> list[str]:
        """Those of the keys that only METIS uses that are set."""
        return [k for k in ("partition_objective", "partition_balance") if getattr(self, k)]

    @model_validator(mode="after")
    def _keys_are_for_metis(self) -> "PartitionKeys":
        if self.metis_keys and self.partition_method not in (None, "metis"):
            raise ValueError(
                f"{self.metis_keys[0]} does not apply to partition_method={self.partition_method}. "
                "Remove it, or use partition_method=metis."
            )
        return self


class PartitionJob(PartitionKeys):
    """The keys of `pgl-dist partition`."""

    hops: int | None = key(
        None, "The neighbourhood that `greedy` keeps together, in hops. Default: 2.", ge=0, le=250
    )
    seed: int = key(0, "Seeds the `metis` and `random` methods.", ge=0, lt=2**31)

    @model_validator(mode="after")
    def _hops_are_for_greedy(self) -> "PartitionJob":
        if self.hops is not None and self.partition_method != "greedy":
            raise ValueError(
                "hops applies only to partition_method=greedy. Remove it, or set that."
            )
        return self
