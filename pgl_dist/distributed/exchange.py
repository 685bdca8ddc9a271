"""The uneven all-to-all: each rank sends any number of rows to each other rank.

All ranks must make these calls in the same order. Any thread may make them, but only one at a time.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group

if TYPE_CHECKING:
    from pgl_dist.devices.device import DeviceArray
    from pgl_dist.distributed.fleet_group import FleetGroup

# A scatter copies what it sends, so a large one goes in pieces of this many bytes for each rank.
_SCATTER_BYTES = 1 << 22


def exchange_counts(group: Group, send_counts: np.ndarray) -> np.ndarray:
    """How many rows each rank will send to this one."""
    return group.all_gather(np.asarray(send_counts, np.int64))[:, group.rank].copy()


def all_to_all(
    group: Group,
    rows: np.ndarray,
    send_counts: np.ndarray,
    recv_counts: np.ndarray | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Takes rows grouped by the rank to get them, and gives rows grouped by the rank that sent."""
    _check_counts(group, send_counts, len(rows))
    if recv_counts is None:
        recv_counts = exchange_counts(group, send_counts)
    shape = (int(np.sum(recv_counts)), *rows.shape[1:])
    if out is None:
        out = np.empty(shape, rows.dtype)
    elif out.shape != shape or out.dtype != rows.dtype or not out.flags.c_contiguous:
        raise ValueError(f"out must be a contiguous {rows.dtype} array of shape {shape}")
    outgoing = np.split(rows, np.cumsum(send_counts)[:-1])
    incoming = np.split(out, np.cumsum(recv_counts)[:-1])
    incoming[group.rank][:] = outgoing[group.rank]
    exchange(group, outgoing, incoming)
    return out


def exchange(group: Group, outgoing: Sequence[np.ndarray], incoming: Sequence[np.ndarray]) -> None:
    """Sends `outgoing[r]` to rank r, and fills the contiguous `incoming[r]` from it.

    This rank's own two entries are not used.
    """
    if group.size == 1:
        return
    sent, received = _as_bytes(outgoing, group.rank), _as_bytes(incoming, group.rank)
    if group.link:
        with group.communicating(sum(map(len, sent))):
            group.link.all_to_all(sent, received)
        return
    gloo_route = _by_scatters if group.size % 2 else _by_pairs
    route = _through_devices if group.device == "gpu" else gloo_route
    route(cast("FleetGroup", group), sent, received)


def exchange_on_device(
    group: Group, values: "DeviceArray", send_counts: np.ndarray, recv_counts: np.ndarray
) -> "DeviceArray":
    """`all_to_all` for a whole float32 array of `work_in_paddle`. It counts values, not rows."""
    from pgl_dist.devices.device import Allocation, DeviceArray

    # An array of no values still has a tensor of one.
    tensor = values.memory.handle if values.nbytes else import_paddle().empty([0], "float32")
    got = all_to_all_tensor(group, tensor, send_counts, recv_counts)
    count = int(np.sum(recv_counts))
    return DeviceArray(got.data_ptr() if count else 0, (count,), values.dtype, Allocation(got))


def all_to_all_tensor(
    group: Group, tensor: Any, send_counts: np.ndarray, recv_counts: np.ndarray
) -> Any:
    """`all_to_all` for a Paddle tensor. No gradient passes through it."""
    _check_counts(group, send_counts, tensor.shape[0])
    if group.size == 1:
        return tensor
    if group.device == "gpu":
        return _by_alltoall(cast("FleetGroup", group), tensor, send_counts, recv_counts)
    return import_paddle().to_tensor(all_to_all(group, tensor.numpy(), send_counts, recv_counts))


def _check_counts(group: Group, counts: np.ndarray, rows: int) -> None:
    if len(counts) != group.size or np.min(counts) < 0 or np.sum(counts) != rows:
        raise ValueError(f"The counts {counts} do not share {rows} rows among {group.size} ranks")


def _as_bytes(arrays: Sequence[np.ndarray], own: int) -> list[np.ndarray]:
    """Bytes travel, because gloo mishandles several other types."""
    others = [array[:0] if rank == own else array for rank, array in enumerate(arrays)]
    return [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in others]


def partner(rank: int, turn: int, size: int) -> int:
    """A round-robin tournament: over size - 1 turns, each of an even number of ranks meets each."""
    last = size - 1
    if rank == last:
        return turn
    return last if rank == turn else (2 * turn - rank) % last


def _by_pairs(group: "FleetGroup", outgoing: list[np.ndarray], incoming: list[np.ndarray]) -> None:
    """Straight from array to array.

    gloo matches a send to a receive by the number of calls that each rank has made. So no rank may
    sit out a turn, which needs an even number of them, and an empty message still sends a byte.
    """
    collectives = import_paddle().distributed
    filler = np.zeros(1, np.uint8)
    for turn in range(group.size - 1):
        peer = partner(group.rank, turn, group.size)
        calls = [(collectives.send, outgoing[peer]), (collectives.recv, incoming[peer])]
        with group.communicating(len(outgoing[peer])):
            for call, data in calls if group.rank < peer else reversed(calls):
                call(group.tensor(data if len(data) else filler), peer)


def _by_scatters(
    group: "FleetGroup", outgoing: list[np.ndarray], incoming: list[np.ndarray]
) -> None:
    """Each rank scatters in turn, with its messages padded to the longest."""
    collectives = import_paddle().distributed
    longest = group.all_gather(np.array([max(map(len, outgoing))], np.int64))[:, 0].tolist()
    for root, length in enumerate(longest):
        for start in range(0, length, _SCATTER_BYTES):
            width = min(_SCATTER_BYTES, length - start)
            pieces, got = [], np.empty(width, np.uint8)
            for data in outgoing if root == group.rank else ():
                piece = data[start : start + width]
                pieces.append(np.pad(piece, (0, width - len(piece))))
            with group.communicating(width * (group.size - 1) if pieces else 0):
                tensors = [*map(group.tensor, pieces)] or None  # Paddle warns of an empty list
                collectives.scatter(group.tensor(got), tensors, src=root)
            if root != group.rank:
                wanted = incoming[root][start : start + width]
                wanted[:] = got[: len(wanted)]


def _through_devices(
    group: "FleetGroup", outgoing: list[np.ndarray], incoming: list[np.ndarray]
) -> None:
    """NCCL moves only device memory."""
    sent, received = (np.array([len(data) for data in side]) for side in (outgoing, incoming))
    got = _by_alltoall(group, group.tensor(np.concatenate(outgoing)), sent, received).numpy()
    for data, run in zip(incoming, np.split(got, np.cumsum(received)[:-1]), strict=True):
        data[:] = run


def _by_alltoall(group: "FleetGroup", tensor: Any, sent: np.ndarray, received: np.ndarray) -> Any:
    """Paddle 2.6 raises if any rank's share has no rows, so such a share travels as a spare row."""
    paddle = import_paddle()
    rest = list(tensor.shape[1:])
    if not np.all(sent):
        spare, ends = paddle.zeros([1, *rest], tensor.dtype), np.cumsum(sent).tolist()
        shares = [tensor[a:b] if a < b else spare for a, b in pairwise([0, *ends])]
        tensor = paddle.concat(shares)
    padded = np.maximum(received, 1)
    out = paddle.empty([int(padded.sum()), *rest], tensor.dtype)
    row_bytes = int(np.prod(rest)) * out.element_size()
    with group.communicating(int(np.sum(sent) - sent[group.rank]) * row_bytes):
        paddle.distributed.alltoall_single(
            in_tensor=tensor,
            out_tensor=out,
            in_split_sizes=np.maximum(sent, 1).tolist(),
            out_split_sizes=padded.tolist(),
        )
    if np.all(received):
        return out
    runs = pairwise([0, *np.cumsum(padded).tolist()])
    kept = [out[a:b] for (a, b), count in zip(runs, received, strict=True) if count]
    return paddle.concat(kept) if kept else paddle.empty([0, *rest], tensor.dtype)
