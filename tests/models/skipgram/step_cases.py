"""Small tables and awkward tiles, on which every engine's step must equal the NumPy reference."""

import numpy as np
import pytest

from pgl_dist.devices.device_rows import ALL
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.settings import settle
from pgl_dist.models.skipgram.tables import (
    context_table,
    make_sharding,
    make_store,
    model_parts,
)
from pgl_dist.sampling.tiles import Tiles, window_layout
from pgl_dist.tables.host import HostTables
from tests.models.skipgram.reference_step import reference_step

LAYOUT = window_layout(walk_len=11, win_size=3, pool=6, negative_weight=5)
NODES, BATCH = 40, 5
OPTIMIZERS = ["sgd", "adagrad", "adam"]
RATES = np.array([0.05, 0.04, 0.03, 0.02], np.float32)
KEYS = np.arange(4, dtype=np.uint64) << np.uint64(20)


def make_tables(store=HostTables, device="cpu", nodes=NODES, scaled=False, **keys):
    """Returns the tables, their config and their sharding."""
    keys = {"batch_size": BATCH, "threads": 2, "deterministic": True, "embed_size": 20, **keys}
    group = Group(device)
    config = settle(SkipGramConfig(init_range=0.5, **{"engine": "fused", **keys}), group)
    sharding = make_sharding(config, group)
    tables = make_store(store, nodes, config, sharding, model_parts(config)[0])
    contexts = np.random.default_rng(1).normal(0, 0.3, (nodes, tables.width))
    tables.write_rows(context_table(tables).name, slice(0, nodes), contexts)
    for shift, table in enumerate(tables.tables if scaled or config.shared_embedding else []):
        tables.rate_scales[table.name] = np.resize(np.roll(np.float32([1, 0, 0.2]), shift), nodes)
    return tables, config, sharding


def some_tiles():
    """With repeats, short walks, one batch without any pair, and a short last batch."""
    nodes = np.random.default_rng(0).integers(NODES - 3, size=(17, 17), dtype=np.int32)
    nodes[1, :11] = 3
    lengths = np.array([11, 11, 4, 1, 2] + [1] * 5 + [11, 7, 11, 9, 11, 11, 3], np.int32)
    nodes[:, :11][np.arange(11) >= lengths[:, None]] = -1
    nodes[3, [0, 12]] = NODES - 1  # only in a tile without weight, so it must stay untouched
    return Tiles(nodes, lengths)


def assert_is_reference(tables, loss, tiles, layout=LAYOUT, step=BATCH, **keys):
    """`tables` and `loss` are what an engine made of `make_tables(**keys)` and the tiles."""
    expected, config, _ = make_tables(**{**keys, "store": HostTables, "device": "cpu"})
    expected_loss = sum(
        reference_step(expected, layout, batch, config.optimizer, RATES[i * step // BATCH])
        for i, batch in enumerate(tiles.batches(step))
    )
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    views = tables.tensors()
    for name, view in expected.tensors().items():
        np.testing.assert_allclose(views[name].read(ALL), view.read(ALL), 1e-4, 1e-4, err_msg=name)
