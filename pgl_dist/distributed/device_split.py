"""A ColumnSplit's way to whole rows and back, from GPU to GPU. All rows are float32."""

from collections.abc import Iterator

import numpy as np

from pgl_dist.devices.device import DeviceArray
from pgl_dist.devices.device_rows import ALL, DeviceRows
from pgl_dist.distributed.column_split import ColumnSplit, side_by_side_places
from pgl_dist.distributed.exchange import exchange_on_device


def to_rows(split: ColumnSplit, run: slice, own_columns: DeviceRows) -> DeviceRows:
    """From this rank's columns of a run, the whole rows of its share."""
    by_columns, by_rows = _sizes(split, run)
    outgoing = own_columns.array.reshape(int(by_columns.sum()))
    received = exchange_on_device(split.group, outgoing, by_columns, by_rows)
    share = split.own_share(run)
    whole = DeviceRows.empty(own_columns.device, share.stop - share.start, split.shape[1])
    for columns, within, place in _places(split, whole, received):
        whole.unpack(columns.packed(ALL, within).array, ALL, place)
    return whole


def to_columns(split: ColumnSplit, run: slice, whole: DeviceRows) -> DeviceArray:
    """The reverse of `to_rows`, as packed values."""
    by_columns, by_rows = _sizes(split, run)
    outgoing = whole.device.empty((int(by_rows.sum()),), np.float32)
    for columns, within, place in _places(split, whole, outgoing):
        columns.unpack(whole.packed(ALL, place).array, ALL, within)
    return exchange_on_device(split.group, outgoing, by_rows, by_columns)


def _sizes(split: ColumnSplit, run: slice) -> tuple[np.ndarray, np.ndarray]:
    """By rank: the values of its share in our columns, and of our share in its columns."""
    own = split.group.rank
    counts = np.array([share.stop - share.start for share in split.shares(run)])
    widths = np.array([split.width_of(rank) for rank in range(split.group.size)])
    return counts * widths[own], counts[own] * widths


def _places(
    split: ColumnSplit, whole: DeviceRows, values: DeviceArray
) -> Iterator[tuple[DeviceRows, slice, slice]]:
    """`values` has each rank's columns of `whole`, rank after rank.

    Gives, for each place: that rank's matrix, the place in it, and the place in `whole`.
    """
    start, rows = 0, whole.shape[0]
    for rank, places in enumerate(split.places):
        width = split.width_of(rank)
        columns = DeviceRows(whole.device, values[start:].reshape(rows, width))
        for within, place in zip(side_by_side_places(places), places, strict=True):
            yield columns, within, place
        start += rows * width
