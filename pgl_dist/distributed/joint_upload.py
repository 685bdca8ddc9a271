"""An array that every GPU needs whole. Each rank uploads a share, and the cards pass them on."""

import numpy as np

from pgl_dist.devices.device import Device, DeviceArray
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.exchange import exchange_on_device
from pgl_dist.distributed.group import Group
from pgl_dist.storage.chunks import row_runs

_CHUNKS_A_CALL = 8  # that a card sends, over all ranks, and as many that it receives


def uploaders(group: Group) -> Group:
    """The ranks to share with. Between hosts, the network would be slower than an upload."""
    return group if group.on_one_host else Group(group.device)


def upload_jointly(device: Device, values: np.ndarray, group: Group) -> DeviceArray:
    """Call it on every rank, with the same vector, which never changes."""
    group = uploaders(group)
    return upload_shares(device, values[even_slice(len(values), group.rank, group.size)], group)


def upload_shares(device: Device, own: np.ndarray, group: Group) -> DeviceArray:
    """Call it on every rank. Gives all ranks' vectors end to end. Values have 4 or 8 bytes."""
    if group.size == 1:
        return device.upload_once(own)
    words = own.view(np.float32)  # the one type that travels
    counts = group.gather_json(len(words))
    whole = device.empty((sum(counts),), np.float32)
    shares = _split(whole, counts)
    device.write(shares[group.rank], words)
    for run in row_runs(max(counts), 4 * group.size, _CHUNKS_A_CALL):
        _pass_on(device, [share[run] for share in shares], group)
    shape = (whole.nbytes // own.itemsize,)
    return DeviceArray(whole.address, shape, own.dtype, whole.memory)


def _pass_on(device: Device, pieces: list[DeviceArray], group: Group) -> None:
    """Each rank has its own piece, and gets the others."""
    own = pieces[group.rank]
    sent, got = [len(own)] * group.size, [len(piece) for piece in pieces]
    outgoing = device.empty((sum(sent),), np.float32)
    for message in _split(outgoing, sent):
        device.copy(message, own)
    received = exchange_on_device(group, outgoing, np.array(sent), np.array(got))
    for piece, message in zip(pieces, _split(received, got), strict=True):
        device.copy(piece, message)


def _split(array: DeviceArray, counts: list[int]) -> list[DeviceArray]:
    ends = np.cumsum(counts).tolist()
    return [array[end - count : end] for end, count in zip(ends, counts, strict=True)]
