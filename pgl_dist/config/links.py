"""Keys that hold edges out of training, to score link prediction and recommendations."""

from typing import Literal

from pydantic import model_validator

from pgl_dist.config.keys import Keys, key


class LinkKeys(Keys):
    holdout: float = key(
        0.0,
        "The share of edges that is kept out of training, to score link prediction.",
        ge=0,
        lt=1,
    )
    holdout_by: Literal["random", "time", "latest"] = key(
        "random",
        "`time` holds out all edges after one cut-off, and `latest` each source's latest edges. "
        "Both go by `time_column`.",
    )
    test_edges: str | None = key(
        None,
        "A table of `source, target` rows to score against, in place of `holdout`.",
        file=True,
        reads_data=True,
    )
    target_relation: str | None = key(
        None,
        "The edges to recommend and to hold out, such as user-item or user-buy-item. Default: "
        "`holdout` draws from all edges, and the first two types are ranked.",
        text=True,
    )

    @property
    def holds_edges_out(self) -> bool:
        return bool(self.holdout or self.test_edges)

    @property
    def uses_times(self) -> bool:
        """To choose the test pairs, or to keep their earlier events."""
        if self.holdout_by != "random" or self.test_edges:
            return True
        return bool(self.holdout and self.target_relation)

    @model_validator(mode="after")
    def _one_source_of_test_edges(self) -> "LinkKeys":
        if self.holdout and self.test_edges:
            raise ValueError("holdout and test_edges each choose the test edges. Set only one.")
        if self.holdout_by != "random" and not self.holdout:
            raise ValueError(
                f"holdout_by={self.holdout_by} needs the share of the edges to hold out, such as "
                "holdout=0.2."
            )
        return self
