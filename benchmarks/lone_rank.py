"""Runs rank 0 of a job by itself, to time its work and count its traffic without the other ranks.

Its collectives return at once, with values that mean nothing, so the run is not kept.
"""

import json
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from typing import Any
from unittest.mock import patch

import numpy as np

import pgl_dist
from benchmarks.free_device import free_gpu
from pgl_dist.devices.host import Placement
from pgl_dist.distributed.column_split import ColumnSplit
from pgl_dist.distributed.even_split import even_slice
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.schedule import USUAL_ROUNDS


class LoneRank(Group):
    """Every other rank seems to say what this one says."""

    def all_reduce(self, array: np.ndarray) -> None:
        self.count_traffic(self.reduce_cost(array.nbytes))

    def all_gather(self, array: np.ndarray) -> np.ndarray:
        self.count_traffic(array.nbytes * (self.size - 1))
        return np.stack([array] * self.size)

    def gather_json(self, value: Any = None) -> list[Any]:
        return [value] * self.size


class _Written(Exception):
    """The vectors are written. What follows would need the other ranks' files."""


def _exchange(group: Group, sent: Sequence[np.ndarray], received: Sequence[np.ndarray]) -> None:
    """Rows come back as they went, so that they stay like real ones."""
    group.count_traffic(sum(map(len, sent)))
    for outgoing, incoming in zip(sent, received, strict=True):
        common = min(len(outgoing), len(incoming))
        incoming[:common] = outgoing[:common]
        incoming[common:] = 0


def _even_split(shape: tuple[int, int], own: Sequence[slice], group: Group) -> ColumnSplit:
    """If all ranks seemed to have rank 0's columns, the others would never be filled."""
    places = [[even_slice(shape[1], rank, group.size)] for rank in range(group.size)]
    return ColumnSplit(shape, places, group)


def print_costs(dataset: str, ranks: int, keys: dict[str, Any]) -> None:
    """As JSON: the seconds of `fast` apart from loading, and its traffic.

    GPUs share one host. CPU ranks are each a host, so rank 0 writes all the vectors.
    """
    # Its rows mean nothing, so they cannot choose. These are what `fast` takes on generated graphs.
    keys = {"smooth_rounds": USUAL_ROUNDS, "smooth_hops": 2} | keys
    on_gpu = keys["device"] == "gpu"
    group = LoneRank(keys["device"], Placement(0, ranks, 0, ranks if on_gpu else 1))
    graph, marks = pgl_dist.load_graph(dataset), []

    def stop(*_: object) -> None:
        marks.append(time.perf_counter())
        raise _Written

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(free_gpu() if on_gpu else nullcontext())
        stack.enter_context(patch("pgl_dist.job.join_group", return_value=nullcontext(group)))
        stack.enter_context(patch("pgl_dist.distributed.exchange._by_pairs", _exchange))
        stack.enter_context(patch.object(ColumnSplit, "of", _even_split))
        stack.enter_context(patch("pgl_dist.runs.folder.RunFolder.write_model"))
        stack.enter_context(patch("pgl_dist.training.loop.Loop._result", stop))
        began = time.perf_counter()
        with suppress(_Written):
            pgl_dist.train("fast", graph, output=f"{folder}/run", eval_every=0, **keys)
    costs = {"seconds": marks[0] - began, "sent": group.bytes_sent, "calls": group.collectives}
    print(json.dumps(costs))
