"""Which rank holds which columns of the tables, which samples it trains, and when ranks meet."""

from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group


class Sharding:
    """One copy of the model, whose columns are divided among the ranks."""

    copies = 1  # each trains on its share of the samples
    _own_copy = 0

    def __init__(self, batch_size: int, group: Group) -> None:
        self.whole_batch = batch_size  # of all copies together
        self.group = group
        self.step_group = group  # the ranks of this rank's copy, which add up their partial scores

    @property
    def batch_size(self) -> int:
        """The samples that one copy takes in a step."""
        return -(-self.whole_batch // self.copies)

    def own_samples(self, count: int) -> slice:
        """The places in an epoch's order that this rank's copy trains on."""
        return even_slice(count, self._own_copy, self.copies)

    def saved_blocks(self, blocks: range) -> list[range]:
        """By rank, the column blocks that it saves. Each block is saved by one rank."""
        ranks = self.group.size
        return [blocks[even_slice(len(blocks), rank, ranks)] for rank in range(ranks)]

    def held_blocks(self, blocks: range) -> range:
        """The column blocks that this rank trains."""
        return blocks[even_slice(len(blocks), self.step_group.rank, self.step_group.size)]

    def agree_after(self, step: int, steps_per_epoch: int) -> bool:
        """Whether the ranks hold one model after `step` steps, so that it can be saved."""
        return step % steps_per_epoch % self.merge_period(steps_per_epoch) == 0 or self.copies == 1

    def merge_period(self, steps_per_epoch: int) -> int:
        """The steps between merges of the copies, counted from each epoch's start."""
        return steps_per_epoch


class ReplicatedSharding(Sharding):
    """A whole copy on each rank. The copies train apart, and are merged now and then."""

    def __init__(
        self, batch_size: int, merge_every: int | None, group: Group, merges_an_epoch: int = 1
    ) -> None:
        """`merges_an_epoch` counts only without `merge_every`."""
        super().__init__(batch_size, group)
        self._merge_every, self._merges_an_epoch = merge_every, merges_an_epoch
        self.copies, self._own_copy, self.step_group = group.size, group.rank, Group(group.device)

    def merge_period(self, steps_per_epoch: int) -> int:
        return self._merge_every or -(-steps_per_epoch // self._merges_an_epoch)
