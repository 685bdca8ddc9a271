"""From each node's owner to the parts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pgl_dist.partition.book import Book
from pgl_dist.partition.part import Part, arcs_into


def cut_parts(whole: Part, owners: np.ndarray, parts: int) -> Iterator[Part]:
    """`owners` has the part of each row. One part is made at a time."""
    book = Book.of_sizes(np.bincount(owners, minlength=parts))
    row_of = np.argsort(owners, kind="stable").astype(np.int32)  # by number
    column_of = np.empty(whole.size, np.int32)  # by row
    for index in range(parts):
        own = row_of[book.starts[index] : book.starts[index + 1]]
        offsets, places = arcs_into(whole.offsets, own)
        sources = whole.neighbors[places]
        outside = np.zeros(whole.size, bool)
        outside[sources] = True
        outside[own] = False
        halo = np.flatnonzero(outside[row_of]).astype(np.int32)
        rows = np.concatenate([own, row_of[halo]])
        column_of[rows] = np.arange(len(rows))
        yield replace(
            whole,
            index=index,
            book=book,
            offsets=offsets,
            neighbors=column_of[sources],
            weights=None if whole.weights is None else whole.weights[places],
            halo=halo,
            rows=rows,
            in_degree=whole.in_degree[rows],
            out_degree=whole.out_degree[rows],
            roles=whole.roles[rows],
            ids=whole.ids.take(own),
            features=None if whole.features is None else whole.features[own],
            feature_columns=whole.feature_columns and whole.feature_columns.take(own),
            labels=whole.labels and replace(whole.labels, values=whole.labels.values[own]),
        )
