"""The earlier form of `JobFeatures`, until its callers have moved."""

from typing import Any

FeatureSupply = Any


def encoded_graph(graph: Any, config: Any, supply: Any) -> Any:
    return supply.encoded_graph(graph)


def part_inputs(part: Any, config: Any, group: Any, given: Any, supply: Any) -> Any:
    return supply.part_inputs(part, given)
