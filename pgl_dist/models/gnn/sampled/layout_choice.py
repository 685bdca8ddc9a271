"""From a sampled job's keys to its data, laid out over the ranks."""

import logging

import numpy as np

from pgl_dist.devices.paddle_runtime import use_paddle
from pgl_dist.distributed.agreement import require_same_data
from pgl_dist.distributed.group import Group
from pgl_dist.graph.store import fingerprint
from pgl_dist.models.gnn.features.job import JobFeatures
from pgl_dist.models.gnn.job_data import JobData, load_parted, load_whole
from pgl_dist.models.gnn.keys.sampled import ResolvedSampled
from pgl_dist.models.gnn.layouts.distributed import DistributedLayout
from pgl_dist.models.gnn.layouts.layout import Layout
from pgl_dist.models.gnn.layouts.replicated import ClosureLayout, ReplicatedLayout
from pgl_dist.models.gnn.sampled.device import DeviceSampler
from pgl_dist.partition.greedy import closure
from pgl_dist.partition.load import load_closures
from pgl_dist.partition.split import labelled_roles, with_labelled_split
from pgl_dist.training.trainer import Inputs

log = logging.getLogger(__name__)


def make_layout(
    config: ResolvedSampled, features: JobFeatures, inputs: Inputs, group: Group
) -> tuple[JobData, Layout]:
    hops = len(config.sampled_fan_out)
    if config.layout == "distributed":
        data, part = load_parted(config, inputs, group, hops, "edges")
        roles = labelled_roles(part, group, data.seen_labels)
        rows = features.part_inputs(part, data.graph)
        return data, DistributedLayout(part, rows, roles, group, config.sample_workers)

    owners = None
    if config.layout == "closure":
        loaded, owners = group.first_on_each_host(
            lambda: load_closures(config, inputs.graph, group.size, hops)
        )
        data = JobData(loaded, inputs.seen(config, loaded))
    else:
        data = load_whole(config, inputs, group)
    assert data.graph is not None
    require_same_data(group, fingerprint(data.graph))
    graph = with_labelled_split(features.encoded_graph(data.graph), data.seen_labels)
    log.info("%s", graph)
    threads = 1 if config.remote_sample else config.sample_workers
    if owners is None:
        layout = ReplicatedLayout(graph, group, threads)
    else:
        assigned = data.graph.split.train if data.graph.split else graph.nodes
        train = graph.split.train if graph.split else assigned  # those that have a label
        owners = owners[np.searchsorted(assigned, train)]
        reached = closure(graph, train[owners == group.rank], hops)
        sizes = ", ".join(f"{size:,}" for size in group.gather_json(len(reached)))
        log.info("The closures hold %s nodes.", sizes)
        layout = ClosureLayout(graph, group, threads, owners, reached)
    if config.graph_device != "cpu":
        use_paddle(group.device)  # an earlier job in this process may have left another device
        layout.sampler = DeviceSampler(layout.whole, config.graph_device)
    return data, layout
