import os

import numpy as np
import pytest

from pgl_dist.distributed.column_split import ColumnSplit
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.host_link import SWITCH
from pgl_dist.distributed.join import join_group
from tests.support.ranks import on_ranks

# As with LINE's two orders, a rank has two places. The ranks differ in their number of strips.
PLACES = [[slice(0, 1), slice(9, 10)], [slice(1, 6), slice(10, 14)], [slice(6, 9), slice(14, 14)]]


def test_strips_keep_within_their_places_and_are_as_many_on_each_rank():
    strips = ColumnSplit((5, 14), PLACES, Group("cpu")).in_strips(3).places
    assert [[(strip.start, strip.stop) for strip in own] for own in strips] == [
        [(0, 1), (9, 10), (0, 0), (0, 0)],
        [(1, 4), (4, 6), (10, 13), (13, 14)],
        [(6, 9), (0, 0), (0, 0), (0, 0)],
    ]


def reverse_each_row(shared_memory):
    os.environ[SWITCH] = shared_memory
    table = np.arange(9 * 14, dtype=np.float32).reshape(9, 14)
    with join_group("cpu") as group:
        split = ColumnSplit(table.shape, PLACES, group).in_strips(3)
        strips = [table[:, place].copy() for place in split.own]
        for run in (slice(0, 7), slice(7, 9)):  # the second leaves one rank without a row
            with split.borrowed_rows(run, [strip[run] for strip in strips]) as pieces:
                whole = np.hstack(pieces)
                assert np.array_equal(whole, table[split.own_share(run)])
                ends = np.cumsum([piece.shape[1] for piece in pieces])
                for piece, values in zip(pieces, np.hsplit(whole[:, ::-1], ends[:-1]), strict=True):
                    piece[:] = values
    for place, strip in zip(split.own, strips, strict=True):
        assert np.array_equal(strip, table[:, ::-1][:, place])


@pytest.mark.slow
@pytest.mark.parametrize("shared_memory", ["0", "1"])
def test_changes_to_borrowed_rows_reach_the_ranks_that_own_their_columns(shared_memory):
    on_ranks(3, reverse_each_row, shared_memory)
