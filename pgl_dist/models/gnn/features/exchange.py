"""Sends rows of features between ranks, whether they are dense or sparse."""

import numpy as np

from pgl_dist.distributed.exchange import all_to_all, exchange_counts
from pgl_dist.distributed.group import Group
from pgl_dist.graph.features import Matrix, is_sparse


def send_rows(
    group: Group, rows: Matrix, send_counts: np.ndarray, recv_counts: np.ndarray | None = None
) -> Matrix:
    """`all_to_all`, which here takes a CSR matrix too."""
    if not is_sparse(rows):
        return all_to_all(group, rows, send_counts, recv_counts)
    recv_counts = exchange_counts(group, send_counts) if recv_counts is None else recv_counts
    lengths = all_to_all(group, np.diff(rows.indptr).astype(np.int32), send_counts, recv_counts)
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    # A value travels as its bits beside its column, which saves an exchange.
    entries = all_to_all(
        group,
        np.column_stack([rows.indices.astype(np.int32), rows.data.view(np.int32)]),
        np.diff(rows.indptr[np.cumsum(send_counts)], prepend=0),
        np.diff(offsets[np.cumsum(recv_counts)], prepend=0),
    )
    columns, bits = entries.T.copy()
    return type(rows)((bits.view(np.float32), columns, offsets), (len(lengths), rows.shape[1]))
