"""Which rank holds which columns of the tables, which walks it trains, and when ranks meet."""

from abc import ABC, abstractmethod

from pgl_dist.config.skipgram import ResolvedSkipGram
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError


class Sharding(ABC):
    """The job has `copies` of the model, and each copy trains on every `copies`-th walk."""

    copies: int
    own_copy: int
    step_group: Group  # the ranks of this rank's copy, which add up their logits in each step

    def __init__(self, config: ResolvedSkipGram, group: Group) -> None:
        self._config, self.group = config, group

    @property
    def batch_size(self) -> int:
        """The walks that one copy takes in a step."""
        return -(-self._config.batch_size // self.copies)

    def own_blocks(self, blocks: range) -> range:
        """The column blocks that this rank saves. Each block is saved by one rank."""
        return blocks[even_slice(len(blocks), self.group.rank, self.group.size)]

    def held_blocks(self, blocks: range) -> range:
        """The column blocks that this rank trains."""
        return blocks[even_slice(len(blocks), self.step_group.rank, self.step_group.size)]

    def agree_after(self, step: int, steps_per_epoch: int) -> bool:
        """Whether the ranks hold one model after `step` steps, so that it can be saved."""
        return step % steps_per_epoch % self.merge_period(steps_per_epoch) == 0 or self.copies == 1

    @abstractmethod
    def merge_period(self, steps_per_epoch: int) -> int:
        """The steps between merges of the copies, counted from each epoch's start."""

    @abstractmethod
    def merged_rows(self, num_nodes: int, rows_per_walk: int) -> int:
        """The most rows of a table that are remembered from one merge to the next."""


class ColumnSharding(Sharding):
    """One copy, whose columns are divided among the ranks."""

    def __init__(self, config: ResolvedSkipGram, group: Group) -> None:
        super().__init__(config, group)
        self.copies, self.own_copy, self.step_group = 1, 0, group
        models = 2 if config.joins_orders else 1
        if (blocks := config.num_emb_part // models) < group.size:
            raise UserError(
                f"The tables have {blocks} column blocks{' an order' * (models - 1)}, which is too "
                f"few for {group.size} ranks. Use fewer ranks, or raise num_emb_part (at most "
                "embed_size, and fixed once a run starts)."
            )

    def merge_period(self, steps_per_epoch: int) -> int:
        return steps_per_epoch

    def merged_rows(self, num_nodes: int, rows_per_walk: int) -> int:
        return 0


class ReplicatedSharding(Sharding):
    """A whole copy on each rank. The copies train apart, and are merged now and then."""

    def __init__(self, config: ResolvedSkipGram, group: Group) -> None:
        super().__init__(config, group)
        self.copies, self.own_copy, self.step_group = group.size, group.rank, Group(group.device)

    def merge_period(self, steps_per_epoch: int) -> int:
        return self._config.merge_every or steps_per_epoch

    def merged_rows(self, num_nodes: int, rows_per_walk: int) -> int:
        return min(
            num_nodes, self.merge_period(num_nodes) * self._config.batch_size * rows_per_walk
        )


def make_sharding(config: ResolvedSkipGram, group: Group) -> Sharding:
    """One rank holds one whole copy, whichever sharding is asked for."""
    replicated = config.sharding == "replicated" and group.size > 1
    return (ReplicatedSharding if replicated else ColumnSharding)(config, group)
