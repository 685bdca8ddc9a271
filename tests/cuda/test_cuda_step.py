from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from pgl_dist.devices.device_rows import ALL
from pgl_dist.devices.kernel import Kernel
from pgl_dist.errors import UserError
from pgl_dist.models.skipgram.cuda.step import CudaStep
from pgl_dist.models.skipgram.cuda.tile_plan import TilePlan, fit_shared_memory
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.models.skipgram.tables import node_table
from pgl_dist.sampling.tiles import Tiles, window_layout
from pgl_dist.tables.cuda import CudaTables
from tests.cuda.cards import CARDS
from tests.cuda.emulator import EmulatedDevice
from tests.models.skipgram.step_cases import (
    BATCH,
    KEYS,
    LAYOUT,
    NODES,
    OPTIMIZERS,
    RATES,
    assert_is_reference,
    make_tables,
    some_tiles,
)

pytestmark = pytest.mark.slow  # the emulator compiles the kernels


def train(device, tiles, layout=LAYOUT, repeatable=False, **keys):
    tables, _, sharding = make_tables(partial(CudaTables, device=device), **keys)
    step = CudaStep(tables, TilePlan(layout), BATCH, sharding.step_group, repeatable)
    nodes, shapes = device.upload(tiles.nodes), device.upload(tiles.shapes)
    losses = device.empty((len(tiles),), np.float32)
    for first, rate, key in zip(range(0, len(tiles), BATCH), RATES, KEYS, strict=False):
        own = slice(first, first + BATCH)
        step.queue(nodes[own], shapes[own], losses[own], rate, key)
    return tables, device.download(losses).sum()


def whole_walks(layout, count, nodes):
    columns = layout.walk_len + layout.negatives
    rows = np.random.default_rng(2).integers(nodes, size=(count, columns), dtype=np.int32)
    return Tiles(rows, np.full(count, layout.walk_len, np.int32))


@pytest.mark.parametrize(("width", "shared"), [(16, False), (50, True), (50, False), (128, False)])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_step_equals_numpy(device, optimizer, width, shared):
    keys = {"optimizer": optimizer, "embed_size": width, "shared_embedding": shared}
    assert_is_reference(*train(device, some_tiles(), **keys), some_tiles(), **keys)


@pytest.mark.parametrize("width", [1, 7, 300])
def test_any_width_goes_through_in_strips(device, width):
    tiles = some_tiles()
    tiles.nodes[0, :2] = 0, NODES - 1  # so that a read past a row leaves the table
    tables, loss = train(device, tiles, embed_size=width)
    assert_is_reference(tables, loss, tiles, embed_size=width)
    assert not device.download(node_table(tables).values)[:, width:].any()


def test_rows_that_are_used_once_keep_their_own_rate(device):
    """Most rows here are updated in place, and a third of them are frozen."""
    keys = {"nodes": 4000, "embed_size": 132, "scaled": True}
    tiles = whole_walks(LAYOUT, 7, 4000)
    assert_is_reference(*train(device, tiles, **keys), tiles, **keys)


@pytest.mark.parametrize(("walk", "window", "pool"), [(40, 10, 32), (2, 1, 1), (130, 4, 420)])
def test_tiles_of_any_size(device, walk, window, pool):
    layout = window_layout(walk, window, pool, 5)
    if walk == 130:
        assert not fit_shared_memory(TilePlan(layout), 8, device.card).holds_scores
    tiles, keys = (
        whole_walks(layout, 1 + (walk < 130), NODES),
        {"embed_size": 8 if walk > 40 else 128},
    )
    assert_is_reference(*train(device, tiles, layout, **keys), tiles, layout, **keys)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_fixed_point_sums_equal_numpy(device, optimizer):
    tables, loss = train(device, some_tiles(), repeatable=True, optimizer=optimizer)
    assert_is_reference(tables, loss, some_tiles(), optimizer=optimizer)


@pytest.mark.parametrize(("width", "shared"), [(22, True), (132, False)])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_float16_rounds_with_the_cpus_bits(device, optimizer, width, shared):
    keys = {"optimizer": optimizer, "embed_size": width, "shared_embedding": shared}
    keys |= {"table_dtype": "float16", "nodes": 200, "scaled": True}
    tiles = whole_walks(LAYOUT, BATCH, 200)
    (tables, loss), (on_cpu, *rest) = train(device, tiles, **keys), make_tables(**keys)
    assert loss == pytest.approx(
        FusedStep(on_cpu, LAYOUT, *rest).train(tiles, RATES[:1], KEYS[:1]), 1e-5
    )
    for table in on_cpu.tables:
        values = tables.read_rows(table.name, ALL)
        assert tables.arrays[table.name].dtype == np.float16
        assert np.mean(values != table.values) < 0.005  # where float32's own rounding decides
        np.testing.assert_allclose(values, table.values, 2e-3, 1e-4)


@pytest.mark.parametrize("repeatable", [False, True])
def test_only_fixed_point_sums_ignore_the_order_of_blocks(repeatable):
    devices = EmulatedDevice("forward"), EmulatedDevice("backward")
    results = [train(device, some_tiles(), repeatable=repeatable)[0] for device in devices]
    assert np.array_equal(*(t.read_rows(node_table(t).name, ALL) for t in results)) == repeatable


@pytest.mark.parametrize("capability", CARDS)
def test_tiles_fit_a_cards_shared_memory_or_are_refused(capability):
    card = CARDS[capability]
    usual = fit_shared_memory(TilePlan(window_layout(40, 10, 32, 5)), 128, card)
    assert usual.holds_scores and 2 * usual.nbytes <= card.shared_bytes_per_multiprocessor
    largest = window_layout(512, 512, 1000 if capability == 75 else 1024, 5)
    plan = TilePlan(replace(largest, num_shapes=1, weights=lambda _: largest.weights(512)))
    assert fit_shared_memory(plan, 2**16, card).nbytes <= card.shared_bytes_per_block
    with pytest.raises(UserError, match="Lower walk_len"):
        fit_shared_memory(plan, 4, replace(card, shared_bytes_per_block=48 * 1024))


def test_tables_start_and_move_rows_as_on_the_host(device):
    on_host = make_tables(embed_size=22, optimizer="adagrad")[0]
    tables = make_tables(partial(CudaTables, device=device), embed_size=22, optimizer="adagrad")[0]
    rows = np.array([7, 39, 0])
    for store in (on_host, tables):
        for number, block in enumerate(store.tensors().values()):
            view = replace(block.source, columns=block.place)
            view.write(rows, 2 * view.read(rows) + number)
            view.write(slice(3, 5), view.read(slice(20, 22)))
    for name, array in on_host.arrays.items():
        assert np.array_equal(tables.read_rows(name, ALL), array), name
    assert tables.view(node_table(tables).name).read(rows[:0]).shape == (0, 22)
    with pytest.raises(IndexError):
        tables.view(node_table(tables).name).read(np.array([NODES]))


def test_a_launch_is_checked_against_the_kernels_signature():
    device = EmulatedDevice()
    kernel = Kernel(device, "merge.cu", "mark_rows", tiles=1, node_columns=2, columns=2)
    nodes = device.upload(np.int32([[0, 2]]))
    with pytest.raises(TypeError, match="also needs: marks"):
        kernel.for_each(2, nodes=nodes)
    with pytest.raises(TypeError, match="marks must be a device array"):
        kernel.for_each(2, nodes=nodes, marks=device.zeros((3,), np.int32))
    kernel.for_each(2, nodes=nodes, marks=(marks := device.zeros((3,), np.uint8)))
    assert device.download(marks).tolist() == [1, 0, 1]
