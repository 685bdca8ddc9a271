"""From a sampled trainer's keys to its layout."""

import logging
from pathlib import Path
from typing import TypeVar

import numpy as np

from pgl_dist.devices.host import default_threads
from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.agreement import require_same_data
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.store import fingerprint
from pgl_dist.models.gnn.features.prepare import FeatureSupply, encoded_graph
from pgl_dist.models.gnn.keys.sampled import ResolvedSampling, SamplingKeys
from pgl_dist.models.gnn.layouts.layout import Layout
from pgl_dist.models.gnn.layouts.replicated import ClosureLayout, ReplicatedLayout
from pgl_dist.models.gnn.sampled.device import DeviceSampler
from pgl_dist.partition.greedy import closure
from pgl_dist.partition.load import load_closures
from pgl_dist.partition.split import load_with_split, with_labelled_split

log = logging.getLogger(__name__)

Resolved = TypeVar("Resolved", bound=ResolvedSampling)


def resolve(config: SamplingKeys, schema: type[Resolved], group: Group) -> Resolved:
    """Fills in the defaults that depend on other keys, and refuses what the device lacks."""
    for name in ("graph_device", "data_device"):
        if (where := getattr(config, name)) != "cpu" and group.device != "gpu":
            raise UserError(f"{name}={where} needs a GPU, and this job has none. Set {name}=cpu.")
    if config.preprocess and len(config.fan_out or ()) == config.graph_layers:
        log.info("preprocess takes all neighbours in the first layer, whatever fan_out says.")
    # Distributed sampling cannot overlap the step, so it takes all of the step's threads.
    threads = config.threads or default_threads()
    workers = threads if config.layout == "distributed" else max(1, threads // 2)
    return config.resolved(
        schema,
        **config.dependent_defaults(),
        device=group.device,
        threads=threads,
        fan_out=config.fan_out or config.sampled_fan_out,
        sample_workers=config.sample_workers or workers,
        cache_policy=config.cache_policy or (None if config.cache is None else "degree"),
    )


def make_layout(
    config: ResolvedSampling, given: Graph | None, supply: FeatureSupply, group: Group
) -> tuple[Graph | Path, Layout]:
    """The data as it was loaded, and its layout."""
    if config.layout == "distributed":
        from pgl_dist.models.gnn.layouts.distributed import DistributedLayout

        parted = DistributedLayout(config, given, supply, group)
        return parted.data, parted
    threads = 1 if config.remote_sample else config.sample_workers
    if config.layout == "closure":
        hops = len(config.sampled_fan_out)
        graph, owners = group.first_on_each_host(
            lambda: load_closures(config, given, group.size, hops)
        )
        layout: ReplicatedLayout = _closure_layout(graph, owners, config, supply, group, threads)
    else:
        graph = group.first_on_each_host(lambda: load_with_split(config, given))
        layout = ReplicatedLayout(_trainable(graph, config, supply), group, threads)
    log.info("%s", layout.graph)
    require_same_data(group, fingerprint(graph))
    if config.graph_device != "cpu":
        use_paddle(group.device)  # an earlier job in this process may have left another device
        layout.sampler = DeviceSampler(layout.whole, config.graph_device)
    return graph, layout


def _trainable(graph: Graph, config: SamplingKeys, supply: FeatureSupply) -> Graph:
    return with_labelled_split(encoded_graph(graph, config, supply))


def _closure_layout(
    graph: Graph,
    owners: np.ndarray,
    config: SamplingKeys,
    supply: FeatureSupply,
    group: Group,
    threads: int,
) -> ClosureLayout:
    hops = len(config.sampled_fan_out)
    assigned, graph = (
        graph.split.train if graph.split else graph.nodes,
        _trainable(graph, config, supply),
    )
    train = graph.split.train if graph.split else assigned
    owners = owners[np.searchsorted(assigned, train)]
    rows = closure(graph, train[owners == group.rank], hops)
    log.info(
        "The closures hold %s nodes.", ", ".join(f"{n:,}" for n in group.gather_json(len(rows)))
    )
    return ClosureLayout(graph, group, threads, owners, rows)
