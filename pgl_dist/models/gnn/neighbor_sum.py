"""What a layer derives from a block. None of it uses Paddle, so a sampler's thread may call it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from pgl_dist._native.gnn import Adjacency, Kernels
from pgl_dist.devices.host import simd_path
from pgl_dist.models.gnn.buffers import empty_floats
from pgl_dist.models.gnn.keys import Aggregation, GnnKeys
from pgl_dist.sampling.blocks import Block

Derived = TypeVar("Derived")
_derived: WeakKeyDictionary[Block, dict[str, Any]] = WeakKeyDictionary()


def _once(block: Block, name: str, make: Callable[[], Derived]) -> Derived:
    """Caches a result for as long as its block lives. So it must not refer to the block."""
    kept = _derived.setdefault(block, {})
    if name not in kept:
        kept[name] = make()
    return kept[name]


def in_units(block: Block, unit: float) -> Block:
    """With weights and degrees divided by `weight_unit`, so that an added loop weighs that much."""

    def make() -> Block:
        by, arcs = np.float32(unit), len(block.sources)
        weights = np.ones(arcs, np.float32) if block.weights is None else block.weights
        in_degree, out_degree = block.in_degree / by, block.out_degree / by
        return replace(block, weights=weights / by, in_degree=in_degree, out_degree=out_degree)

    return block if unit == 1 else _once(block, f"in units of {unit}", make)


@dataclass(frozen=True, eq=False)
class Arcs:
    """A block's arcs, numbered as in the block."""

    offsets: np.ndarray
    sources: np.ndarray
    weights: np.ndarray | None
    num_sources: int

    @classmethod
    def of(cls, block: Block) -> "Arcs":
        arcs = cls(block.offsets, block.sources, block.weights, block.num_sources)
        return _once(block, "arcs", lambda: arcs)

    @classmethod
    def with_loops(cls, block: Block) -> "Arcs":
        """With one more arc from each destination to itself. Sampled arcs stand for all."""

        def make() -> "Arcs":
            count, ends, weights = block.num_destinations, block.offsets[1:], block.weights
            if block.scale is not None:
                scale = np.repeat(block.scale, np.diff(block.offsets))
                weights = scale if weights is None else scale * weights
            return cls(
                block.offsets + np.arange(count + 1),
                np.insert(block.sources, ends, np.arange(count, dtype=np.int32)),
                None if weights is None else np.insert(weights, ends, 1),
                block.num_sources,
            )

        return _once(block, "looped", make)

    @property
    def num_destinations(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency(self.offsets, self.sources, self.weights, self.num_sources)

    @cached_property
    def reversed(self) -> Adjacency:
        return self.adjacency.reversed(False)[0]

    @cached_property
    def reversed_with_order(self) -> tuple[Adjacency, np.ndarray]:
        adjacency, order = self.adjacency.reversed(True)
        assert order is not None
        return adjacency, order


@dataclass(frozen=True, eq=False)
class NeighborSum:
    """destination_factor[d] * sum(weight * source_factor[s] * x[s]) + self_factor[d] * x[d]."""

    arcs: Arcs
    source_factor: np.ndarray | None
    destination_factor: np.ndarray
    self_factor: np.ndarray | None

    @classmethod
    def of(cls, config: GnnKeys, block: Block) -> "NeighborSum":
        """The sum that the layers of a built-in model take."""
        return cls.of_kind(config.aggregation, in_units(block, config.unit))

    @classmethod
    def of_kind(cls, kind: Aggregation, block: Block) -> "NeighborSum":
        return _once(block, kind, lambda: _SUMS[kind](block))

    def forward(
        self, kernels: Kernels, x: np.ndarray, concat_self: bool, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """`concat_self` puts each destination's own row to the left of its sum."""
        width = x.shape[1]
        out = empty_floats(self.arcs.num_destinations, width * (1 + concat_self))
        own, sums = (out[:, :width], out[:, width:]) if concat_self else (None, out)
        before, after = self.source_factor, self.destination_factor
        kernels.sum(self.arcs.adjacency, x, rows, before, after, self.self_factor, None, own, sums)
        return out

    def backward(self, kernels: Kernels, gradient: np.ndarray, concat_self: bool) -> np.ndarray:
        width = gradient.shape[1] // (1 + concat_self)
        own, sums = (gradient[:, :width], gradient[:, width:]) if concat_self else (None, gradient)
        out = empty_floats(self.arcs.num_sources, width)
        before, after = self.destination_factor, self.source_factor
        kernels.sum(self.arcs.reversed, sums, None, before, after, self.self_factor, own, None, out)
        return out


def _symmetric(block: Block) -> NeighborSum:
    """GCN: every node gets one more loop, and an arc is divided by the roots of both degrees."""
    source, destination = (1 / np.sqrt(d + 1) for d in (block.out_degree, block.in_degree))
    own = destination * source[: block.num_destinations]
    scaled = destination if block.scale is None else destination * block.scale
    return NeighborSum(Arcs.of(block), source, scaled, own)


def _mean(block: Block) -> NeighborSum:
    arcs = Arcs.of(block)
    totals = block.in_degree if block.scale is None else arcs.adjacency.totals()
    usable = totals >= np.finfo(np.float32).tiny
    return NeighborSum(arcs, None, np.divide(1, totals, np.zeros_like(totals), where=usable), None)


def _mean_with_self(block: Block) -> NeighborSum:
    own = 1 / (block.in_degree + 1)
    others = _mean(block).destination_factor * block.in_degree * own
    return NeighborSum(Arcs.of(block), None, others, own)


def _sum(block: Block) -> NeighborSum:
    scale = np.ones(block.num_destinations, np.float32) if block.scale is None else block.scale
    return NeighborSum(Arcs.of(block), None, scale, None)


_SUMS = {"sum": _sum, "mean": _mean, "mean_with_self": _mean_with_self, "symmetric": _symmetric}


def keeps_own_row(config: GnnKeys) -> bool:
    """Whether a layer has separate weights for a node's own row."""
    return config.residual or (config.model == "sage" and config.aggregator != "gcn")


def aggregated_width(config: GnnKeys, columns: int) -> int:
    return columns * (1 + keeps_own_row(config))


def aggregate_inputs(
    config: GnnKeys,
    block: Block,
    table: np.ndarray,
    rows: np.ndarray | None = None,
    threads: int = 1,
) -> np.ndarray:
    """The first layer's aggregation, which a model takes in place of its first block.

    Source i is `table[rows[i]]`, read where it lies, or `table[i]` without `rows`.
    """
    kernels = Kernels(simd_path(), threads)
    return NeighborSum.of(config, block).forward(kernels, table, keeps_own_row(config), rows)


def prepare_backward(config: GnnKeys, block: Block) -> None:
    """Derives, ahead of the step, what a CPU needs to train on a block."""
    if config.model == "gat":
        _ = Arcs.with_loops(in_units(block, config.unit)).reversed_with_order
    elif config.sums_neighbors:
        _ = NeighborSum.of(config, block).arcs.reversed
