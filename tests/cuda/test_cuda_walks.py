import numpy as np
import pytest

from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.cuda.sources import DeviceWalks, HostWalks
from pgl_dist.models.skipgram.feed import EpochOrder, TileFeed
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.samplers.held import HeldSampler
from pgl_dist.models.skipgram.settings import make_sampler, settle
from pgl_dist.tables import deals
from pgl_dist.tables.sharding import Sharding
from tests.support.graphs import graph_of

pytestmark = pytest.mark.slow  # the emulator compiles the kernels

BATCH = 37
# 150 nodes make 5 steps an epoch. The plan has a short batch, a second epoch and a late start.
PLAN = [range(2), range(2, 5), range(6, 10)]


def awkward_graph(weighted, directed):
    """With a hub, loops, isolated nodes, and weights from 0 to 1000."""
    random = np.random.default_rng(0)
    edges = np.vstack([random.integers(140, size=(420, 2)), [[0, n] for n in range(60)]])
    weights = random.choice([0, 0.01, 1, 3, 1000], (len(edges), int(weighted)))
    return graph_of(np.hstack([edges, weights]), nodes=150, directed=directed)


def assert_gives_the_hosts_tiles(device, graph, make_source, **keys):
    keys = {"batch_size": BATCH, "walk_len": 9, "neg_pool": 5, "seed": 3, **keys}
    config = settle(SkipGramConfig(**keys), Group("cpu"))
    sampler = make_sampler(graph, config)
    order = EpochOrder(sampler.starts, config.seed, Sharding(BATCH, Group("cpu")))
    feed = TileFeed(sampler, order, Group("cpu"))
    source = make_source(sampler, config, feed)
    for tiles, (_, expected) in zip(source.stream(PLAN), feed.stream(PLAN), strict=True):
        assert np.array_equal(device.download(tiles.nodes), expected.nodes)
        assert np.array_equal(device.download(tiles.shapes), expected.shapes)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {"neg_sample_type": "outdegree"},
        {"neg_sample_type": "inbatch"},
        {"neg_sample_type": "average", "model": "node2vec", "p": 0.25, "q": 4.0},
        {"model": "node2vec", "p": 2.0**20, "q": 2.0**20},  # rejection gives up, and sums instead
        {"model": "node2vec", "p": 4.0, "q": 2.0**-10},
    ],
    ids=lambda keys: "-".join(map(str, keys.values())),
)
def test_the_device_draws_the_hosts_walks_and_negatives(device, keys, weighted, directed):
    def make_source(sampler, config, feed):
        return DeviceWalks(device, sampler, feed.order, config, 150)

    assert_gives_the_hosts_tiles(device, awkward_graph(weighted, directed), make_source, **keys)


def test_the_hosts_tiles_reach_the_device_through_two_buffers(device):
    def make_source(sampler, config, feed):
        return HostWalks(device, feed, 150)

    graph = awkward_graph(True, False)
    assert_gives_the_hosts_tiles(device, graph, make_source, model="line", walk_len=8)


@pytest.mark.parametrize("kind", ["outdegree", "inbatch"])
@pytest.mark.parametrize("awkward", [False, True])
def test_the_device_draws_the_hosts_tiles_of_a_hand(device, kind, awkward, monkeypatch):
    monkeypatch.setattr(deals, "_FEWEST_CHUNKS", 8)
    config = settle(SkipGramConfig(walk_len=9, neg_pool=5, neg_sample_type=kind), Group("cpu"))
    plan = deals.DealPlan(150, 3, steps_per_epoch=4)
    whole = make_sampler(awkward_graph(awkward, awkward), config)
    sampler = HeldSampler(whole, plan, config, Group("cpu"))
    source, feed = (
        DeviceWalks(device, sampler, sampler, config, 60),
        TileFeed(sampler, sampler, Group("cpu")),
    )
    for sitting in range(2):
        chunks = np.random.default_rng(sitting).permutation(3 * plan.hand_slots)[: plan.hand_slots]
        sampler.hold(deals.Hand(plan, sitting, chunks.astype(np.int32)))
        steps = [plan.steps_of(sitting)[:1], plan.steps_of(sitting)[1:]]
        for tiles, (_, expected) in zip(source.stream(steps), feed.stream(steps), strict=True):
            assert np.array_equal(device.download(tiles.nodes), expected.nodes)
            assert np.array_equal(device.download(tiles.shapes), expected.shapes)


@pytest.mark.parametrize("neighbor", [-1, 150])
def test_an_arc_to_no_node_never_reaches_the_device(emulated, neighbor):
    config, graph = settle(SkipGramConfig(), Group("cpu")), awkward_graph(False, False)
    graph.neighbors[-1] = neighbor
    plan = deals.DealPlan(150, 3, steps_per_epoch=4)
    sampler = HeldSampler(make_sampler(graph, config), plan, config, Group("cpu"))
    with pytest.raises(IndexError, match="not a row"):
        DeviceWalks(emulated, sampler, sampler, config, 60)
